#pragma once

#include <string>

namespace warren {

// What LD_PRELOAD must be for a command to load warren's library as well. Throws if it cannot be.
std::string preload_list();

}  // namespace warren

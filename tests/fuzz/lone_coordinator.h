#pragma once

#include <string>

#include "warren/units.h"

namespace warren::fuzz {

// Feeds an input of the coordinator's target to a new coordinator, and returns its journal.
std::string journal_after(Bytes input);

}  // namespace warren::fuzz

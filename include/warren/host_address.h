#pragma once

#include <string>

namespace warren {

// An address of this host that the others can reach.
std::string public_address();

// `host`, unless that is this host's name and stands for a loopback address here, as it does on
// Debian. Other hosts take it for the public address, and so must this one.
std::string as_others_see(const std::string& host);

}  // namespace warren

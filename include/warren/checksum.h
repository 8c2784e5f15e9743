#pragma once

#include "warren/units.h"

namespace warren {

// 64-bit XXH3.
uint64_t checksum(Bytes data, uint64_t seed = 0);
// Returns the checksum of the copy, which holds even if `data` changes meanwhile. Bytes that are at
// `target` already stay there.
uint64_t copy_with_checksum(char* target, Bytes data);

}  // namespace warren

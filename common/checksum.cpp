#include "warren/checksum.h"

#define XXH_STATIC_LINKING_ONLY
#ifdef __x86_64__
#include <xxh_x86dispatch.h>  // Picks the widest vector unit at run time.
#else
#include <xxhash.h>
#endif

#include <cstring>

namespace warren {

uint64_t checksum(Bytes data, uint64_t seed) {
  return XXH3_64bits_withSeed(data.data(), data.size(), seed);
}

uint64_t copy_with_checksum(char* target, Bytes data) {
  constexpr size_t kBlock = (16_KiB).bytes;  // Each is summed while it is in the nearest cache.
  if (target == data.data()) return checksum(data);
  if (data.size() <= 4 * kBlock) {
    std::memcpy(target, data.data(), data.size());
    return checksum({target, data.size()});
  }
  XXH3_state_t state;
  XXH3_64bits_reset(&state);
  for (size_t at = 0; at < data.size(); at += kBlock) {
    const size_t length = std::min(kBlock, data.size() - at);
    std::memcpy(target + at, &data[at], length);
    XXH3_64bits_update(&state, target + at, length);
  }
  return XXH3_64bits_digest(&state);
}

}  // namespace warren

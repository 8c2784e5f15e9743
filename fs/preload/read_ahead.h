#pragma once

#include <optional>

#include "protocol.h"

namespace warren::preload {

// Serves small reads that follow each other from one large read through the mount. It gives no byte
// twice, so a program that polls a file still sees what outsiders do to it.
class ReadAhead {
 public:
  // The contents of one file for as long as it does not change.
  struct Version {
    const Permit* permit = nullptr;
    uint64_t view = 0;
    friend bool operator==(const Version&, const Version&) = default;
  };

  ReadAhead() {}  // NOLINT(modernize-use-equals-default)

  // The range's bytes, or nothing if the read is for the kernel.
  std::optional<Bytes> find(int fd, Version version, Range range);
  // The program has been given the range.
  void consume(Range range);

 private:
  static constexpr Size kCapacity = 128_KiB;

  Version version_;
  Range run_;  // Read so far with no jump.
  Range held_;
  union {
    alignas(64) std::array<char, kCapacity.bytes> data_;  // Left untouched until it is needed.
  };
};

}  // namespace warren::preload

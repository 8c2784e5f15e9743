#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "load.h"

namespace bench {

// Memory that starts a chosen distance after a page boundary. FUSE splits a request by the pages
// it spans, so the alignment must not be left to the allocator.
class PlacedBuffer {
 public:
  PlacedBuffer(size_t size, const Load& load);

  [[nodiscard]] std::span<std::byte> bytes() { return std::span(storage_).subspan(start_, size_); }

 private:
  std::vector<std::byte> storage_;
  size_t start_;
  size_t size_;
};

struct RecordId {
  size_t file = 0;
  size_t index = 0;
};

// The contents of the files, cheap enough to make inside a timed loop. A record is a window on a
// block of random bytes, different from its neighbours', with a stamp in each page that is unique
// to the seed, the file and the place. No byte is zero, so a hole never passes for data.
class Records {
 public:
  explicit Records(const Load& load);

  // Valid until the next call.
  [[nodiscard]] std::span<const std::byte> make(RecordId id);
  [[nodiscard]] bool stamps_match(RecordId id, std::span<const std::byte> record) const;

 private:
  [[nodiscard]] uint64_t stamp(RecordId id, size_t offset) const;

  size_t size_;
  uint64_t seed_;
  PlacedBuffer block_;
};

}  // namespace bench

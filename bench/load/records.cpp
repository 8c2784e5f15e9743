#include "records.h"

#include <algorithm>
#include <cstring>
#include <random>

namespace bench {
namespace {

constexpr size_t kPage = 4096;
constexpr size_t kWindows = 7;
constexpr uint64_t kNoZeroByte = 0x0101010101010101U;
constexpr uint64_t kGoldenRatio = 0x9E3779B97F4A7C15U;

uint64_t mix(uint64_t state, uint64_t value) {
  state = (state ^ value) * kGoldenRatio;
  return state ^ (state >> 32U);
}

}  // namespace

PlacedBuffer::PlacedBuffer(size_t size, const Load& load)
    : storage_(size + kPage + load.buffer_offset),
      start_(kPage - reinterpret_cast<uintptr_t>(storage_.data()) % kPage + load.buffer_offset),
      size_(size) {}

Records::Records(const Load& load)
    : size_(load.record_bytes), seed_(load.seed), block_(size_ + kWindows * kPage, load) {
  std::mt19937_64 random(seed_);
  std::ranges::generate(block_.bytes(), [&] { return static_cast<std::byte>(random() | 1U); });
}

std::span<const std::byte> Records::make(RecordId id) {
  // Windows lie whole pages apart, so each record's stamps replace all earlier ones in its window.
  const auto record = block_.bytes().subspan((id.file + id.index) % kWindows * kPage, size_);
  for (size_t offset = 0; offset < size_; offset += kPage) {
    const uint64_t value = stamp(id, offset);
    std::memcpy(&record[offset], &value, sizeof value);  // The block has a page to spare.
  }
  return record;
}

bool Records::stamps_match(RecordId id, std::span<const std::byte> record) const {
  for (size_t offset = 0; offset < size_; offset += kPage) {
    const uint64_t value = stamp(id, offset);
    if (std::memcmp(&record[offset], &value, std::min(sizeof value, size_ - offset)) != 0) {
      return false;
    }
  }
  return true;
}

uint64_t Records::stamp(RecordId id, size_t offset) const {
  return mix(mix(seed_, id.file), id.index * size_ + offset) | kNoZeroByte;
}

}  // namespace bench

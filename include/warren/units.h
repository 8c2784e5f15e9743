#pragma once

#include <algorithm>
#include <chrono>
#include <compare>
#include <cstdint>
#include <limits>
#include <span>
#include <string_view>
#include <type_traits>

namespace warren {

// In every id, zero means "none".
enum class FileId : uint64_t { root = 1 };  // Also the FUSE node id.
enum class BodyId : uint64_t {};            // One incarnation of a file's contents on global.
enum class NodeId : uint32_t {};
enum class HandleId : uint64_t {};  // An open file description, unique within a node's process.
enum class StepId : uint64_t {};    // A position in the job log.
enum class SegmentId : uint32_t {};
enum class RequestId : uint64_t {};
enum class GrantId : uint64_t {};

template <class Id>
requires std::is_enum_v<Id>
constexpr auto raw(Id id) { return static_cast<std::underlying_type_t<Id>>(id); }

template <class Id>
requires std::is_enum_v<Id>
constexpr Id successor(Id id) { return Id{raw(id) + 1}; }

struct Size {
  uint64_t bytes = 0;

  friend constexpr auto operator<=>(Size, Size) = default;  // NOLINT(*-use-nullptr)
  friend constexpr Size operator+(Size a, Size b) { return {a.bytes + b.bytes}; }
  friend constexpr Size operator-(Size a, Size b) { return {a.bytes - b.bytes}; }
  friend constexpr Size operator*(Size a, uint64_t factor) { return {a.bytes * factor}; }
  friend constexpr Size operator/(Size a, uint64_t divisor) { return {a.bytes / divisor}; }
  constexpr Size& operator+=(Size other) { return *this = *this + other; }
  constexpr Size& operator-=(Size other) { return *this = *this - other; }
};

constexpr Size operator""_KiB(unsigned long long count) { return {count << 10U}; }
constexpr Size operator""_MiB(unsigned long long count) { return {count << 20U}; }
constexpr Size operator""_GiB(unsigned long long count) { return {count << 30U}; }

// A byte position in some space. Positions in different spaces do not mix.
template <class Space>
struct Position {
  uint64_t bytes = 0;

  friend constexpr auto operator<=>(Position, Position) = default;  // NOLINT(*-use-nullptr)
  friend constexpr Position operator+(Position at, Size size) { return {at.bytes + size.bytes}; }
  friend constexpr Position operator-(Position at, Size size) { return {at.bytes - size.bytes}; }
  friend constexpr Size operator-(Position a, Position b) { return {a.bytes - b.bytes}; }
  constexpr Position floor(Size unit) const { return {bytes - bytes % unit.bytes}; }
  constexpr Position ceil(Size unit) const { return (*this + unit - Size{1}).floor(unit); }
};

using Offset = Position<struct InFile>;
constexpr Offset kMaxOffset{std::numeric_limits<int64_t>::max()};

// Where a byte is in a node's stage: the segment's id above its position in the segment. Segment
// ids are never reused, so a stale address finds nothing rather than the wrong bytes.
using Address = Position<struct InStage>;

constexpr Address address_in(SegmentId segment, Size position) {
  return {uint64_t{raw(segment)} << 32U | position.bytes};
}
constexpr SegmentId segment_of(Address address) {
  return SegmentId{static_cast<uint32_t>(address.bytes >> 32U)};
}
constexpr Size position_of(Address address) { return {address.bytes & 0xffffffffU}; }

// The bytes [begin, end) of a file.
struct Range {
  Offset begin;
  Offset end;

  constexpr Size length() const { return end - begin; }
  constexpr bool empty() const { return end <= begin; }
  constexpr bool covers(Range other) const { return begin <= other.begin && other.end <= end; }
  constexpr Range clip(Range other) const {
    return {std::max(begin, other.begin), std::min(end, other.end)};
  }
  friend constexpr bool operator==(Range, Range) = default;
};
constexpr Range kWholeFile{Offset{}, kMaxOffset};

using Bytes = std::span<const char>;
using MutableBytes = std::span<char>;

constexpr Size size_of(Bytes bytes) { return {bytes.size()}; }
constexpr std::string_view as_text(Bytes bytes) { return {bytes.data(), bytes.size()}; }

using namespace std::chrono_literals;
using Duration = std::chrono::nanoseconds;

// This host's monotonic clock.
using Instant = std::chrono::time_point<std::chrono::steady_clock, Duration>;

// The job clock, which follows the coordinator's time of day and never goes back.
using Stamp = std::chrono::time_point<std::chrono::system_clock, Duration>;

constexpr int64_t raw(Stamp stamp) { return stamp.time_since_epoch().count(); }
constexpr Stamp stamp_from(int64_t nanoseconds) { return Stamp{Duration{nanoseconds}}; }

}  // namespace warren

#pragma once

#include <atomic>
#include <optional>

#include "warren/units.h"

// The format of one file of the stage, a segment:
//
//   | header, one page | data, growing up ->      <- slots, growing down |
//
// Each write adds its bytes to the data and a checksummed slot that says where they belong. With
// nothing between them, consecutive writes can go to global straight from here.
//
// The node and the preload library both write with this code, so it neither allocates nor throws.
namespace warren::records {

constexpr Size kHeaderSize = 4_KiB;
constexpr Size kSlotSize{48};
constexpr Size kLargestWrite = 1_MiB;
constexpr const char* kFilePrefix = "segment-";

constexpr Size kHugePage = 2_MiB;

// Address space to map a segment over with MAP_FIXED, such that huge pages fit. Null if there is
// none.
void* reserve_aligned(Size size);

// How far a segment is filled. It is one word of the header, so one atomic step commits a record.
struct alignas(uint64_t) Tail {
  uint32_t count = 0;  // Tells a damaged slot from the end of the log. A power cut can make it lag.
  uint32_t data_end : 29 = kHeaderSize.bytes;
  uint32_t open : 1 = 0;       // It is a lane: preloaded programs may append.
  uint32_t busy : 1 = 0;       // One is doing so, or was killed at it.
  uint32_t disturbed : 1 = 0;  // The node has looked since, so that write needs a new stamp.
};

struct Header {
  enum class State { good, damaged, of_later_version } state;
  SegmentId id{};  // None if the segment is free.
  uint64_t job_nonce = 0;
  Tail tail;
};

// What a slot says. With an empty range, that the node has created a file that it had reserved.
struct Record {
  FileId file{};
  Range range;
  Size position;
  Stamp stamp;
  uint64_t data_checksum = 0;
};

Header read_header(Bytes segment);
// Empties the segment.
void write_header(MutableBytes segment, SegmentId id, uint64_t job_nonce);
// These two may be used while other processes change the header.
SegmentId current_id(MutableBytes segment);
std::atomic_ref<Tail> tail_of(MutableBytes segment);

// Changes the tail in one step, and returns what it has become.
template <class Change>
Tail change_tail(MutableBytes segment, Change change) {
  for (Tail before = tail_of(segment).load();;) {
    Tail after = before;
    change(after);
    if (tail_of(segment).compare_exchange_weak(before, after)) return after;
  }
}

// The most data that one more record can have.
Size room(Bytes segment, Tail tail);
// The next position that has the same place in its page as `offset` has in its file. From there,
// data drains without a copy.
Size position_like(Offset offset, Tail tail);
// Where a write goes. There must be room.
Size position_for(Bytes segment, Tail tail, Range write);

// The record of `data`, which is copied in. It has no stamp yet.
Record put_data(MutableBytes segment, Size position, FileId file, Offset offset, Bytes data);
void put_slot(MutableBytes segment, SegmentId id, uint32_t number, const Record& record);
void erase_slot(MutableBytes segment, uint32_t number);
// Nothing unless the slot is whole, and its data lies within the segment.
std::optional<Record> get_slot(Bytes segment, SegmentId id, uint32_t number);
// The tail once the record is committed.
Tail after(Tail tail, const Record& record);

}  // namespace warren::records

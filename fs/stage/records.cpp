#include "records.h"

#include <sys/mman.h>
#include <unistd.h>
#define XXH_INLINE_ALL  // For a slot, the call would take longer than the sum.
#include <xxhash.h>

#include <bit>
#include <cstring>

#include "warren/checksum.h"

namespace warren::records {
namespace {

static_assert(std::endian::native == std::endian::little, "the format is little-endian");

constexpr uint64_t kMagic = 0x0a'6e'65'72'72'61'77'00;  // "\0warren\n"
constexpr uint32_t kVersion = 1;
// From this size on, a gap of up to a page costs less than a copy in the drain.
constexpr Size kWorthAligning = 32_KiB;

struct StoredHeader {
  uint64_t magic;
  uint32_t version;
  SegmentId id;
  uint64_t job_nonce;
  uint64_t checksum;  // Of the above.
  Tail tail;
};

struct Slot {
  uint64_t file;
  uint64_t offset;
  int64_t stamp;
  uint32_t position;
  uint32_t length;
  uint64_t data_checksum;
  uint64_t
      checksum;  // Of the above, the segment's id and the slot's number: old slots do not pass.
};
static_assert(sizeof(Slot) == kSlotSize.bytes && sizeof(Tail) == sizeof(uint64_t));

template <class Stored>
uint64_t checksum_of(const Stored& stored, uint64_t seed) {
  return XXH3_64bits_withSeed(&stored, offsetof(Stored, checksum), seed);
}

template <class Stored>
Stored load(Bytes segment, Size position) {
  Stored stored{};
  std::memcpy(&stored, &segment[position.bytes], sizeof stored);
  return stored;
}

StoredHeader& header_in(MutableBytes segment) {
  return *reinterpret_cast<StoredHeader*>(segment.data());
}

uint64_t slot_seed(SegmentId id, uint32_t number) { return uint64_t{raw(id)} << 32U | number; }

// Zero if there is no room for that slot.
Size slot_position(Bytes segment, uint32_t number) {
  return size_of(segment) - std::min(size_of(segment), kSlotSize * (number + uint64_t{1}));
}

}  // namespace

void* reserve_aligned(Size size) {
  const Size page{static_cast<uint64_t>(::getpagesize())};
  const size_t length = Offset{size.bytes}.ceil(page).bytes;
  void* space =
      ::mmap(nullptr, length + kHugePage.bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (space == MAP_FAILED) return nullptr;
  const size_t before = -reinterpret_cast<uintptr_t>(space) % kHugePage.bytes;
  char* aligned = static_cast<char*>(space) + before;
  if (before > 0) ::munmap(space, before);
  ::munmap(aligned + length, kHugePage.bytes - before);
  return aligned;
}

Header read_header(Bytes segment) {
  const auto header = load<StoredHeader>(segment, {});
  const bool whole = header.magic == kMagic && header.checksum == checksum_of(header, 0);
  return {!whole                      ? Header::State::damaged
          : header.version > kVersion ? Header::State::of_later_version
                                      : Header::State::good,
          header.id, header.job_nonce, header.tail};
}

void write_header(MutableBytes segment, SegmentId id, uint64_t job_nonce) {
  StoredHeader header{kMagic, kVersion, id, job_nonce};
  header.checksum = checksum_of(header, 0);
  std::memcpy(segment.data(), &header, offsetof(StoredHeader, tail));
  change_tail(segment, [](Tail& tail) { tail = {.busy = tail.busy}; });
}

SegmentId current_id(MutableBytes segment) { return std::atomic_ref(header_in(segment).id).load(); }

std::atomic_ref<Tail> tail_of(MutableBytes segment) {
  return std::atomic_ref(header_in(segment).tail);
}

Size room(Bytes segment, Tail tail) {
  const Size end = slot_position(segment, tail.count);
  return end - std::min(end, Size{tail.data_end});
}

Size position_like(Offset offset, Tail tail) {
  return {tail.data_end + (offset.bytes - tail.data_end) % ::getpagesize()};
}

Size position_for(Bytes segment, Tail tail, Range write) {
  const Size next{tail.data_end};
  // Small writes follow on from the first.
  if (write.length() < kWorthAligning && tail.count > 0) return next;
  const Size aligned = position_like(write.begin, tail);
  return aligned - next + write.length() <= room(segment, tail) ? aligned : next;
}

Record put_data(MutableBytes segment, Size position, FileId file, Offset offset, Bytes data) {
  return {.file = file,
          .range = {offset, offset + size_of(data)},
          .position = position,
          .data_checksum = copy_with_checksum(&segment[position.bytes], data)};
}

void put_slot(MutableBytes segment, SegmentId id, uint32_t number, const Record& record) {
  Slot slot{raw(record.file),
            record.range.begin.bytes,
            raw(record.stamp),
            static_cast<uint32_t>(record.position.bytes),
            static_cast<uint32_t>(record.range.length().bytes),
            record.data_checksum};
  slot.checksum = checksum_of(slot, slot_seed(id, number));
  std::memcpy(&segment[slot_position(segment, number).bytes], &slot, sizeof slot);
}

void erase_slot(MutableBytes segment, uint32_t number) {
  std::memset(&segment[slot_position(segment, number).bytes], 0, sizeof(Slot));
}

std::optional<Record> get_slot(Bytes segment, SegmentId id, uint32_t number) {
  const Size limit = slot_position(segment, number);
  const auto slot = load<Slot>(segment, limit);
  const Size position{slot.position};
  const Size length{slot.length};
  const Offset offset{slot.offset};
  if (slot.checksum != checksum_of(slot, slot_seed(id, number)) || position < kHeaderSize ||
      position + length > limit || offset > kMaxOffset - length) {
    return std::nullopt;
  }
  return Record{FileId{slot.file},
                {offset, offset + length},
                position,
                stamp_from(slot.stamp),
                slot.data_checksum};
}

Tail after(Tail tail, const Record& record) {
  return {.count = tail.count + 1,
          .data_end = static_cast<uint32_t>((record.position + record.range.length()).bytes),
          .open = tail.open};
}

}  // namespace warren::records

#include "segment.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <boost/endian/arithmetic.hpp>
#include <boost/interprocess/file_mapping.hpp>
#include <cstring>

#include "warren/text.h"

namespace warren {
namespace {

namespace ipc = boost::interprocess;
using U32 = boost::endian::little_uint32_at;
using U64 = boost::endian::little_uint64_at;

constexpr uint64_t kMagic = 0x0a'6e'65'72'72'61'77'00;  // "\0warren\n"
constexpr uint32_t kVersion = 1;

struct Header {
  U64 magic;
  U32 version;
  U32 id;
  U64 job_nonce;
  U64 checksum;  // Of the above.
  U32 count;     // Tells a damaged slot from the end of the log. Only a power cut can make it lag.
};

struct Slot {
  U64 file;
  U64 offset;
  U64 stamp;
  U32 position;
  U32 length;
  U64 data_checksum;
  U64 checksum;  // Of the above, the segment's id and the slot's number: old slots do not pass.
};
static_assert(sizeof(Slot) == SegmentView::kSlotSize.bytes);

template <class Record>
uint64_t checksum_of(const Record& record, uint64_t seed) {
  return checksum({reinterpret_cast<const char*>(&record), offsetof(Record, checksum)}, seed);
}

uint64_t slot_seed(SegmentId id, uint32_t number) { return uint64_t{raw(id)} << 32U | number; }

template <class Record>
Record load(Bytes memory, size_t position) {
  Record record{};
  std::memcpy(&record, &memory[position], sizeof record);
  return record;
}

// Adds the slot's write to `contents`, if the slot is good.
bool read_slot(Bytes memory, uint32_t number, SegmentView::Contents& contents) {
  const size_t slot_position = memory.size() - (number + size_t{1}) * sizeof(Slot);
  const auto slot = load<Slot>(memory, slot_position);
  const Size begin{slot.position};
  const Size length{slot.length};
  const Offset offset{slot.offset};
  if (slot.checksum != checksum_of(slot, slot_seed(contents.id, number)) || length == Size{} ||
      begin < SegmentView::kHeaderSize || begin + length > Size{slot_position} ||
      offset > kMaxOffset - length) {
    return false;
  }
  contents.writes.push_back({FileId{slot.file.value()},
                             {{offset, offset + length},
                              {},
                              address_in(contents.id, begin),
                              stamp_from(static_cast<int64_t>(slot.stamp))}});
  if (checksum(memory.subspan(begin.bytes, length.bytes)) != slot.data_checksum) return true;
  auto& intact = contents.intact;
  if (intact.empty() || intact.back().second != begin) intact.emplace_back(begin, begin);
  intact.back().second = begin + length;
  return true;
}

ipc::mapped_region map_file(const Path& path) {
  try {
    return {ipc::file_mapping(path.c_str(), ipc::read_write), ipc::read_write};
  } catch (const ipc::interprocess_exception& error) {
    fail(error.get_native_error() != 0 ? error.get_native_error() : EIO,
         "cannot map " + quote(path.native()) + ": " + error.what());
  }
}

}  // namespace

MutableBytes SegmentView::free_space() const {
  const Size end = std::max(slots_begin() - kSlotSize, data_end_);
  return memory_.subspan(data_end_.bytes, (end - data_end_).bytes);
}

void SegmentView::begin(SegmentId id, uint64_t job_nonce) {
  id_ = id;
  data_end_ = kHeaderSize;
  count_ = 0;
  Header header{kMagic, kVersion, raw(id), job_nonce, 0, 0};
  header.checksum = checksum_of(header, 0);
  std::memcpy(memory_.data(), &header, sizeof header);
}

void SegmentView::mark_free() { begin({}, 0); }

Address SegmentView::append(FileId file, Offset offset, Bytes data, Stamp stamp) {
  char* target = &memory_[data_end_.bytes];
  if (target != data.data()) std::memmove(target, data.data(), data.size());
  Slot slot{raw(file),
            offset.bytes,
            static_cast<uint64_t>(raw(stamp)),
            static_cast<uint32_t>(data_end_.bytes),
            static_cast<uint32_t>(data.size()),
            checksum({target, data.size()}),
            0};
  slot.checksum = checksum_of(slot, slot_seed(id_, count_++));
  std::memcpy(&memory_[slots_begin().bytes], &slot, sizeof slot);
  std::atomic_signal_fence(std::memory_order_release);
  const U32 count = count_;
  std::memcpy(&memory_[offsetof(Header, count)], &count, sizeof count);
  return address_in(id_, std::exchange(data_end_, data_end_ + size_of(data)));
}

void SegmentView::align_for(Offset offset) {
  const Size gap{(offset.bytes - data_end_.bytes) % page_size().bytes};
  if (gap < size_of(free_space())) data_end_ += gap;
}

SegmentView::Contents SegmentView::scan(Bytes memory) {
  Contents contents;
  if (size_of(memory) < kHeaderSize) return contents;
  const auto header = load<Header>(memory, 0);
  if (header.magic == kMagic && header.version > kVersion &&
      header.checksum == checksum_of(header, 0)) {
    fail(EPROTO, "a later version of warren wrote the stage; use that version");
  }
  if (header.checksum != checksum_of(header, 0) || header.magic != kMagic) {
    // A segment that was never begun is all zeros, and one whose beginning was cut short is empty.
    contents.unreadable_slots = header.count > 0 ? 1 : 0;
    return contents;
  }
  contents.id = SegmentId{header.id.value()};
  contents.job_nonce = header.job_nonce;
  if (contents.id == SegmentId{}) return contents;
  const size_t most = (size_of(memory) - kHeaderSize).bytes / sizeof(Slot);
  for (uint32_t number = 0; number < most; ++number) {
    if (read_slot(memory, number, contents)) continue;
    if (number >= header.count) break;
    ++contents.unreadable_slots;
  }
  return contents;
}

Segment::Segment(Path path, ipc::mapped_region region)
    : SegmentView({static_cast<char*>(region.get_address()), region.get_size()}),
      path_(std::move(path)),
      region_(std::move(region)) {}

std::unique_ptr<Segment> Segment::create(const Path& path, Size size) {
  const Fd file = open_file(path, O_RDWR | O_CREAT | O_EXCL);
  auto segment = attempt([&] {
    if (const int error = ::posix_fallocate(file.get(), 0, static_cast<off_t>(size.bytes))) {
      throw Failure(
          system_error(error, "cannot grow the stage " + quote(path.parent_path().native())));
    }
    return open(path);
  });
  if (!segment) ::unlink(path.c_str());
  const MutableBytes memory = segment ? (*segment)->memory() : MutableBytes{};
  // A core dump of the whole stage would fill a disk.
  ::madvise(memory.data(), memory.size(), MADV_DONTDUMP);
  ::madvise(memory.data(), memory.size(), MADV_HUGEPAGE);
  ::madvise(memory.data(), memory.size(), MADV_POPULATE_WRITE);
  return std::move(segment).or_throw();
}

std::unique_ptr<Segment> Segment::open(const Path& path) {
  return std::make_unique<Segment>(path, map_file(path));
}

void Segment::sync() const {
  check(::msync(memory().data(), memory().size(), MS_SYNC), "cannot sync the stage");
}

}  // namespace warren

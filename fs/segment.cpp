#include "segment.h"

#include <fcntl.h>
#include <fmt/format.h>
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
constexpr std::string_view kFilePrefix = "segment-";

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
bool read_slot(Bytes memory, uint32_t number, bool check_data, SegmentView::Contents& contents) {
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
  if (!check_data || checksum(memory.subspan(begin.bytes, length.bytes)) != slot.data_checksum)
    return true;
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
  inherited_ = false;
  intact_.reset();
  Header header{kMagic, kVersion, raw(id), job_nonce, 0, 0};
  header.checksum = checksum_of(header, 0);
  std::memcpy(memory_.data(), &header, sizeof header);
}

void SegmentView::mark_free() { begin({}, 0); }

Address SegmentView::append(FileId file, Offset offset, Bytes data, Stamp stamp) {
  char* target = &memory_[data_end_.bytes];
  const uint64_t data_checksum = checksum(data);  // While the bytes are still in the cache.
  if (target != data.data()) std::memmove(target, data.data(), data.size());
  Slot slot{raw(file),
            offset.bytes,
            static_cast<uint64_t>(raw(stamp)),
            static_cast<uint32_t>(data_end_.bytes),
            static_cast<uint32_t>(data.size()),
            data_checksum,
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

SegmentView::Contents SegmentView::scan(Bytes memory, bool check_data) {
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
    const bool good = read_slot(memory, number, check_data, contents);
    if (!good && number >= header.count) break;
    contents.unreadable_slots += good ? 0 : 1;
    ++contents.slots;
  }
  return contents;
}

SegmentView::Contents SegmentView::take_over() {
  Contents contents = scan(memory_, false);
  inherited_ = true;
  id_ = contents.id;
  count_ = contents.slots;
  for (const StagedWrite& write : contents.writes) {
    data_end_ =
        std::max(data_end_, position_of(write.extent.address) + write.extent.range.length());
  }
  return contents;
}

std::vector<Extent> SegmentView::missing(const Extent& extent) {
  const Size begin = position_of(extent.address);
  const Size end = begin + extent.range.length();
  if (!inherited_) return end <= data_end_ ? std::vector<Extent>{} : std::vector{extent};
  if (!intact_) {
    ::madvise(memory_.data(), memory_.size(), MADV_POPULATE_READ);
    intact_ = scan(memory_).intact;
  }
  std::vector<Extent> gaps;
  const auto add_gap = [&](Size from, Size to) {
    if (from < to)
      gaps.push_back(
          extent.clip({extent.range.begin + (from - begin), extent.range.begin + (to - begin)}));
  };
  Size at = begin;
  for (auto span = std::upper_bound(
           intact_->begin(), intact_->end(), begin,
           [](Size position, const auto&other) { return position < other.second; });
       span != intact_->end() && span->first < end; ++span) {
    add_gap(at, span->first);
    at = span->second;
  }
  add_gap(at, end);
  return gaps;
}

Bytes SegmentView::read(const Extent& extent) {
  if (const std::vector<Extent> gaps = missing(extent); !gaps.empty()) {
    fail(EBADMSG, fmt::format("bytes {}-{} are damaged in the stage", gaps[0].range.begin.bytes,
                              gaps[0].range.end.bytes - 1));
  }
  return memory_.subspan(position_of(extent.address).bytes, extent.range.length().bytes);
}

void sort_by_stamp(std::vector<StagedWrite>& writes) {
  std::stable_sort(writes.begin(), writes.end(),
                   [](const auto& a, const auto& b) { return a.extent.stamp < b.extent.stamp; });
}

Path Segment::file_in(const Path& dir, uint64_t number) {
  return dir / fmt::format("{}{}", kFilePrefix, number);
}

std::vector<Path> Segment::files_in(const Path& dir) {
  std::vector<Path> files;
  std::error_code none;
  for (const auto& entry : std::filesystem::directory_iterator(dir, none)) {
    if (entry.path().filename().native().starts_with(kFilePrefix)) files.push_back(entry.path());
  }
  std::sort(files.begin(), files.end());
  return files;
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
    return std::make_unique<Segment>(path, map_file(path));
  });
  if (!segment) ::unlink(path.c_str());
  const MutableBytes memory = segment ? (*segment)->memory() : MutableBytes{};
  // A core dump of the whole stage would fill a disk.
  ::madvise(memory.data(), memory.size(), MADV_DONTDUMP);
  ::madvise(memory.data(), memory.size(), MADV_HUGEPAGE);
  ::madvise(memory.data(), memory.size(), MADV_POPULATE_WRITE);
  return std::move(segment).or_throw();
}

std::pair<std::unique_ptr<Segment>, Segment::Contents> Segment::inherit(const Path& path) {
  if (std::filesystem::is_empty(path)) return {};
  auto segment = std::make_unique<Segment>(path, map_file(path));
  Contents contents = segment->take_over();
  return {std::move(segment), std::move(contents)};
}

void Segment::sync() const {
  check(::msync(memory().data(), memory().size(), MS_SYNC), "cannot sync the stage");
}

}  // namespace warren

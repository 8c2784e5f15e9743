#include "segment.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <unistd.h>

#include <boost/interprocess/file_mapping.hpp>

#include "warren/checksum.h"
#include "warren/text.h"

namespace warren {
namespace {

namespace ipc = boost::interprocess;

StagedWrite write_of(const records::Record& record, SegmentId id) {
  return {record.file, {record.range, {}, address_in(id, record.position), record.stamp}};
}

// Adds the slot's write to `contents`, if the slot is good.
bool read_slot(Bytes memory, uint32_t number, bool check_data, SegmentView::Contents& contents) {
  const auto record = records::get_slot(memory, contents.id, number);
  if (!record) return false;
  contents.writes.push_back(write_of(*record, contents.id));
  const Size begin = record->position;
  const Bytes data = memory.subspan(begin.bytes, record->range.length().bytes);
  if (!check_data || checksum(data) != record->data_checksum) return true;
  auto& intact = contents.intact;
  if (intact.empty() || intact.back().second != begin) intact.emplace_back(begin, begin);
  intact.back().second = begin + size_of(data);
  return true;
}

ipc::mapped_region map_file(const Path& path) {
  try {
    const ipc::file_mapping file(path.c_str(), ipc::read_write);
    struct stat status {};
    check(::fstat(file.get_mapping_handle().handle, &status), "stat");
    const Size size{static_cast<uint64_t>(status.st_size)};
    const void* place = records::reserve_aligned(size);
    if (place == nullptr) throw Failure(system_error(ENOMEM, "cannot map " + quote(path.native())));
    return {file, ipc::read_write, 0, size.bytes, place, MAP_FIXED};
  } catch (const ipc::interprocess_exception& error) {
    fail(error.get_native_error() != 0 ? error.get_native_error() : EIO,
         "cannot map " + quote(path.native()) + ": " + error.what());
  }
}

// Each process maps huge pages almost for free, and the kernel copies to them faster. tmpfs gives
// them on request (Linux 6.1), wherever it has one small page already.
void ask_for_huge_pages(const Fd& file, const ipc::mapped_region& region) {
  constexpr int kCollapse = 25;  // MADV_COLLAPSE
  const Offset end = Offset{region.get_size()}.floor(records::kHugePage);
  for (Offset at; at < end; at = at + records::kHugePage) {
    std::ignore = ::fallocate(file.get(), 0, static_cast<off_t>(at.bytes), 1);
  }
  ::madvise(region.get_address(), end.bytes, kCollapse);
}

}  // namespace

bool is_in_memory(const Path& path) {
  struct statfs filesystem {};
  return ::statfs(path.c_str(), &filesystem) == 0 && filesystem.f_type == TMPFS_MAGIC;
}

ipc::mapped_region create_mapped_file(const Path& path, Size size) {
  const Fd file = open_file(path, O_RDWR | O_CREAT | O_EXCL);
  auto region = attempt([&] {
    const std::string context = "cannot grow the stage " + quote(path.parent_path().native());
    const auto allocate = [&](Size until) {
      if (const int error = ::posix_fallocate(file.get(), 0, static_cast<off_t>(until.bytes)))
        throw Failure(system_error(error, context));
    };
    allocate(records::kHeaderSize);  // The next process reads this much, should this one die now.
    check(::ftruncate(file.get(), static_cast<off_t>(size.bytes)), context);
    ipc::mapped_region mapped = map_file(path);
    if (is_in_memory(path)) ask_for_huge_pages(file, mapped);
    allocate(size);
    return mapped;
  });
  if (!region) ::unlink(path.c_str());
  return std::move(region).or_throw();
}

MutableBytes SegmentView::free_space() const {
  return memory_.subspan(tail_.data_end, records::room(memory_, tail_).bytes);
}

void SegmentView::begin(SegmentId id, uint64_t job_nonce) {
  id_ = id;
  tail_ = {};
  inherited_ = false;
  intact_.reset();
  records::write_header(memory_, id, job_nonce);
}

void SegmentView::mark_free() { begin({}, 0); }

Address SegmentView::append(FileId file, Offset offset, Bytes data, Stamp stamp) {
  const Size position =
      data.data() == free_space().data()
          ? data_end()
          : records::position_for(memory_, tail_, {offset, offset + size_of(data)});
  records::Record record = records::put_data(memory_, position, file, offset, data);
  record.stamp = stamp;
  records::put_slot(memory_, id_, tail_.count, record);
  const Address address = accept(record).extent.address;
  records::tail_of(memory_).store(tail_, std::memory_order_release);
  return address;
}

void SegmentView::align_for(Offset offset) {
  const Size position = records::position_like(offset, tail_);
  if (position - data_end() < size_of(free_space())) tail_.data_end = position.bytes;
}

void SegmentView::open_lane() {
  records::tail_of(memory_) = {.count = tail_.count, .data_end = tail_.data_end, .open = 1};
}

uint32_t SegmentView::disturb_lane() {
  return records::change_tail(memory_, [](records::Tail& tail) { tail.disturbed = 1; }).count;
}

void SegmentView::close_lane() {
  records::change_tail(memory_, [](records::Tail& tail) { tail.open = 0; });
}

bool SegmentView::is_busy() const { return records::tail_of(memory_).load().busy != 0; }

std::optional<records::Record> SegmentView::next_record() const {
  const auto record = records::get_slot(memory_, id_, tail_.count);
  return record && !record->range.empty() && record->position >= data_end() ? record : std::nullopt;
}

StagedWrite SegmentView::accept(const records::Record& record) {
  tail_ = records::after(tail_, record);
  return write_of(record, id_);
}

SegmentView::Contents SegmentView::scan(Bytes memory, bool check_data) {
  Contents contents;
  if (size_of(memory) < records::kHeaderSize) return contents;
  const records::Header header = records::read_header(memory);
  if (header.state == records::Header::State::of_later_version)
    fail(EPROTO, "a later version of warren wrote the stage; use that version");
  if (header.state == records::Header::State::damaged) {
    // A segment that was never begun is all zeros, and one whose beginning was cut short is empty.
    contents.unreadable_slots = header.tail.count > 0 ? 1 : 0;
    return contents;
  }
  contents.id = header.id;
  contents.job_nonce = header.job_nonce;
  if (contents.id == SegmentId{}) return contents;
  size_t most = (size_of(memory) - records::kHeaderSize).bytes / records::kSlotSize.bytes;
  // The next slot is of a write that never returned.
  if (header.tail.busy != 0) most = std::min<size_t>(most, header.tail.count);
  for (uint32_t number = 0; number < most; ++number) {
    const bool good = read_slot(memory, number, check_data, contents);
    if (!good && number >= header.tail.count) break;
    contents.unreadable_slots += good ? 0 : 1;
    ++contents.slots;
  }
  return contents;
}

SegmentView::Contents SegmentView::take_over() {
  // A program may be in the middle of a write that began while the last node lived.
  if (size_of(memory_) >= records::kHeaderSize && records::read_header(memory_).tail.open != 0)
    close_lane();
  Contents contents = scan(memory_, false);
  inherited_ = true;
  id_ = contents.id;
  tail_.count = contents.slots;
  for (const StagedWrite& write : contents.writes) {
    const Size end = position_of(write.extent.address) + write.extent.range.length();
    tail_.data_end = std::max(data_end(), end).bytes;
  }
  return contents;
}

std::vector<Extent> SegmentView::missing(const Extent& extent) {
  const Size begin = position_of(extent.address);
  const Size end = begin + extent.range.length();
  if (!inherited_) return end <= data_end() ? std::vector<Extent>{} : std::vector{extent};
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
  return dir / fmt::format("{}{}", records::kFilePrefix, number);
}

std::vector<Path> Segment::files_in(const Path& dir) {
  std::vector<Path> files;
  std::error_code none;
  for (const auto& entry : std::filesystem::directory_iterator(dir, none)) {
    if (entry.path().filename().native().starts_with(records::kFilePrefix))
      files.push_back(entry.path());
  }
  std::sort(files.begin(), files.end());
  return files;
}

Segment::Segment(Path path, uint32_t number, ipc::mapped_region region)
    : SegmentView({static_cast<char*>(region.get_address()), region.get_size()}),
      path_(std::move(path)),
      number_(number),
      region_(std::move(region)) {}

std::unique_ptr<Segment> Segment::create(const Path& dir, uint32_t number, Size size) {
  const Path path = file_in(dir, number);
  auto segment = std::make_unique<Segment>(path, number, create_mapped_file(path, size));
  const MutableBytes memory = segment->memory();
  // A core dump of the whole stage would fill a disk.
  ::madvise(memory.data(), memory.size(), MADV_DONTDUMP);
  ::madvise(memory.data(), memory.size(), MADV_HUGEPAGE);
  fault_in(memory);
  return segment;
}

void Segment::fault_in(MutableBytes memory) {
  ::madvise(memory.data(), memory.size(), MADV_POPULATE_WRITE);
}

std::pair<std::unique_ptr<Segment>, Segment::Contents> Segment::inherit(const Path& path) {
  if (std::filesystem::is_empty(path)) return {};
  auto segment = std::make_unique<Segment>(path, 0, map_file(path));
  Contents contents = segment->take_over();
  return {std::move(segment), std::move(contents)};
}

void Segment::sync() const {
  check(::msync(memory().data(), memory().size(), MS_SYNC), "cannot sync the stage");
}

}  // namespace warren

#include "mappings.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <cstring>

#include "fs/stage/records.h"

namespace warren::preload {
namespace {

namespace ipc = boost::interprocess;

// Made by raw system calls, since no thread may be cancelled in here. Boost's own class for this
// allocates, which a write from a signal handler must not.
class Descriptor {
 public:
  Descriptor(int dir, const char* name, int flags)
      : fd_(static_cast<int>(::syscall(SYS_openat, dir, name, flags | O_CLOEXEC))) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() {
    if (fd_ >= 0) ::syscall(SYS_close, fd_);
  }
  int get() const { return fd_; }
  ipc::mapping_handle_t get_mapping_handle() const { return {fd_, false}; }

 private:
  int fd_;
};

}  // namespace

Mapping::Mapping(const char* stage, const char* name) {
  const Descriptor file(Descriptor(AT_FDCWD, stage, O_PATH).get(), name, O_RDWR | O_NOFOLLOW);
  struct stat status {};
  if (::fstat(file.get(), &status) != 0 || status.st_uid != ::geteuid() ||
      status.st_size < static_cast<off_t>(records::kHeaderSize.bytes)) {
    return;
  }
  const void* place = records::reserve_aligned(Size{static_cast<uint64_t>(status.st_size)});
  if (place == nullptr) return;
  try {
    region_ = ipc::mapped_region(file, ipc::read_write, 0, status.st_size, place, MAP_FIXED);
  } catch (const ipc::interprocess_exception&) {
    return;
  }
  ::madvise(region_.get_address(), region_.get_size(), MADV_DONTDUMP);
  ::madvise(region_.get_address(), region_.get_size(), MADV_HUGEPAGE);
}

void Mapping::populate(Size begin, Size end) {
  constexpr Size kStep = 256_KiB;
  const bool follows_on = touched_begin_ <= begin && begin <= touched_end_;
  const Size from = follows_on ? touched_end_ : Size{Offset{begin.bytes}.floor(kStep).bytes};
  if (!follows_on) touched_begin_ = from;
  touched_end_ = std::min(Size{Offset{end.bytes}.ceil(kStep).bytes}, size_of(memory()));
  // Only reading maps many pages at a time, and on tmpfs they come out writable too.
  ::madvise(&memory()[from.bytes], (touched_end_ - from).bytes, MADV_POPULATE_READ);
}

MappedStage::MappedStage(const Attach& answer)
    : id_(answer.board), path_(answer.stage), board_(answer.stage.data(), kBoardFile) {
  if (board_.memory().size() < sizeof(Board) || board()->id != id_) board_ = {};
}

Mapping* MappedStage::find(SegmentName name) {
  if (name.number == 0) return nullptr;
  if (segments_.at(latest_).number != name.number) {
    auto* found = std::ranges::find(segments_, name.number, &Segment::number);
    if (found == segments_.end()) {
      found = std::ranges::min_element(segments_, {}, &Segment::last_use);
      std::array<char, 32> file{};
      std::to_chars(::stpcpy(file.data(), records::kFilePrefix), &file.back(), name.number);
      *found = {name.number, 0, Mapping(path_.data(), file.data())};
    }
    found->last_use = ++uses_;
    latest_ = found - segments_.begin();
  }
  Segment& segment = segments_.at(latest_);
  if (segment.mapping.memory().empty()) segment = {};  // It may work another time.
  const bool holds =
      segment.number != 0 && records::current_id(segment.mapping.memory()) == name.id;
  return holds ? &segment.mapping : nullptr;
}

}  // namespace warren::preload

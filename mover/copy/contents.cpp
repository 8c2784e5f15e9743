#include "contents.h"

#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <cstring>

#include "warren/protocol.h"

namespace warren::copying {
namespace {

constexpr Size kScratchSize = 256_KiB;
constexpr Size kHugePage = 2_MiB;
constexpr uint64_t kSectorBytes = 512;

char* scratch(size_t which) {
  thread_local const std::array buffers{allocate_buffer(kScratchSize),
                                        allocate_buffer(kScratchSize)};
  return buffers.at(which).get();
}

Size whole_pages(Size size) { return {Offset{size.bytes}.ceil(page_size()).bytes}; }

// Reads `length` bytes unless the file ends first. It asks for whole pages, as direct I/O must.
Size read_at(const Fd& file, Offset offset, char* buffer, Size length) {
  Size got;
  while (got < length) {
    const ssize_t count = ::pread(file.get(), buffer + got.bytes, (whole_pages(length) - got).bytes,
                                  static_cast<off_t>((offset + got).bytes));
    if (check(count, "read") == 0) break;
    got += {static_cast<uint64_t>(count)};
  }
  return std::min(got, length);
}

bool is_zero(Bytes bytes) {
  return bytes[0] == 0 && std::memcmp(bytes.data(), bytes.data() + 1, bytes.size() - 1) == 0;
}

}  // namespace

Buffer allocate_buffer(Size size) {
  const Size unit = size >= kHugePage ? kHugePage : page_size();
  const uint64_t bytes = Offset{size.bytes}.ceil(unit).bytes;
  Buffer buffer(static_cast<char*>(std::aligned_alloc(unit.bytes, bytes)), std::free);
  if (!buffer) throw Failure(system_error(ENOMEM, "allocate a buffer"));
  if (unit == kHugePage) ::madvise(buffer.get(), bytes, MADV_HUGEPAGE);
  return buffer;
}

bool set_direct(const Fd& file, bool direct) {
  return ::fcntl(file.get(), F_SETFL,
                 (::fcntl(file.get(), F_GETFL) & O_NOATIME) | (direct ? O_DIRECT : 0)) == 0 &&
         direct;
}

bool wants_holes(const Status& source, const CopyOptions& options) {
  return options.sparse || source.stx_blocks * kSectorBytes < source.stx_size;
}

std::vector<Bytes> parts_to_write(char* buffer, Size length, bool holes, bool direct) {
  const size_t end = (direct ? whole_pages(length) : length).bytes;
  std::fill(buffer + length.bytes, buffer + end, '\0');
  if (!holes) return {Bytes(buffer, end)};
  std::vector<Bytes> parts;
  for (size_t at = 0; at < end; at += page_size().bytes) {
    const Bytes page(buffer + at, std::min(page_size().bytes, end - at));
    if (is_zero(page)) continue;
    if (!parts.empty() && parts.back().end() == page.begin()) {
      parts.back() = Bytes(parts.back().begin(), page.end());
    } else {
      parts.push_back(page);
    }
  }
  return parts;
}

std::vector<Range> find_data(const Fd& file, Size size) {
  const Offset end = Offset{} + size;
  std::vector<Range> ranges;
  for (Offset at; at < end; at = ranges.back().end) {
    const off_t data = ::lseek(file.get(), static_cast<off_t>(at.bytes), SEEK_DATA);
    if (data < 0 && errno == ENXIO) break;
    const off_t hole = data < 0 ? -1 : ::lseek(file.get(), data, SEEK_HOLE);
    Range range{at, end};  // Unless the filesystem can tell.
    if (hole > data) {
      range = range.clip({Offset{static_cast<uint64_t>(data)}.floor(kChunkSize),
                          Offset{static_cast<uint64_t>(hole)}.ceil(kChunkSize)});
    }
    if (range.empty()) break;
    if (!ranges.empty() && ranges.back().end == range.begin) {
      ranges.back().end = range.end;
    } else {
      ranges.push_back(range);
    }
  }
  return ranges;
}

void copy_contents(const Fd& source, const Fd& target, const Status& status,
                   const CopyOptions& options) {
  const Offset end{status.stx_size};
  const bool holes = wants_holes(status, options);
  const bool direct = options.direct && set_direct(target, true);
  if (options.direct) set_direct(source, true);
  char* const buffer = scratch(0);
  // The files of /proc, for instance, claim to be empty.
  if (end == Offset{} && read_at(source, {}, buffer, Size{1}) != Size{}) fail_as_changed();
  for (const Range range : holes ? find_data(source, {end.bytes}) : std::vector{Range{{}, end}}) {
    for (Offset at = range.begin; at < range.end; at = at + kScratchSize) {
      const Size length = std::min(kScratchSize, range.end - at);
      if (read_at(source, at, buffer, length) != length) fail_as_changed();
      for (const Bytes part : parts_to_write(buffer, length, holes, direct)) {
        write_at(target, at + Size{static_cast<uint64_t>(part.data() - buffer)}, part, "write");
      }
    }
  }
  if (holes || direct) check(::ftruncate(target.get(), static_cast<off_t>(end.bytes)), "truncate");
}

bool same_contents(const Fd& source, const Fd& target, Range range, bool from_storage) {
  if (from_storage && !set_direct(target, true)) {
    check(::fdatasync(target.get()), "sync");
    ::posix_fadvise(target.get(), static_cast<off_t>(range.begin.bytes),
                    static_cast<off_t>(range.length().bytes), POSIX_FADV_DONTNEED);
  }
  for (Offset at = range.begin; at < range.end; at = at + kScratchSize) {
    const Size length = std::min(kScratchSize, range.end - at);
    if (read_at(source, at, scratch(0), length) != length) fail_as_changed();
    if (read_at(target, at, scratch(1), length) != length ||
        std::memcmp(scratch(0), scratch(1), length.bytes) != 0) {
      return false;
    }
  }
  return true;
}

void fail_as_changed() {
  fail(ESTALE, "the source changed while it was read; run again once it is at rest");
}

void fail_verification() {
  fail(EIO, "what was read back differs from the source; check the storage");
}

}  // namespace warren::copying

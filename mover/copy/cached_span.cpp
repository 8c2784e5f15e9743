#include "cached_span.h"

#include <sys/mman.h>
#include <sys/uio.h>

#include "volumes.h"

namespace warren::copying {
namespace {

// One fault maps many pages, so asking for each page would cost more than the faults.
constexpr Size kFaultStride = 256_KiB;

bool is_cached(const Fd& file, Offset offset) {
  char byte = 0;
  const iovec buffer{&byte, 1};
  return ::preadv2(file.get(), &buffer, 1, static_cast<off_t>(offset.bytes), RWF_NOWAIT) == 1;
}

}  // namespace

std::unique_ptr<CachedSpan> CachedSpan::map(const Fd& file, Range range) {
  if (kind_of_volume(file) != Volume::Kind::local || !is_cached(file, range.begin) ||
      !is_cached(file, {range.end.bytes - 1})) {
    return nullptr;
  }
  const size_t length = range.length().bytes;
  void* const start = ::mmap(nullptr, length, PROT_READ, MAP_SHARED, file.get(),
                             static_cast<off_t>(range.begin.bytes));
  if (start == MAP_FAILED) return nullptr;
  auto span = std::make_unique<CachedSpan>(static_cast<char*>(start), range);
  for (size_t at = 0; at < length; at += kFaultStride.bytes) {
    if (::madvise(span->start_ + at, 1, MADV_POPULATE_READ) != 0) return nullptr;
  }
  return span;
}

CachedSpan::~CachedSpan() { ::munmap(start_, range_.length().bytes); }

}  // namespace warren::copying

#pragma once

#include <memory>

#include "warren/posix.h"

namespace warren::copying {

// Part of a local file that is in the page cache, mapped so that a direct write can take it from
// there with no copy. Only the kernel may read the bytes: if the file shrinks it reports EFAULT,
// where this process would get SIGBUS.
class CachedSpan {
 public:
  // Nothing if `range`, which is whole pages, seems not to be cached. Blocks.
  static std::unique_ptr<CachedSpan> map(const Fd& file, Range range);
  CachedSpan(char* start, Range range) : start_(start), range_(range) {}
  CachedSpan(const CachedSpan&) = delete;
  CachedSpan& operator=(const CachedSpan&) = delete;
  ~CachedSpan();

  Bytes bytes(Range part) const {
    return {start_ + (part.begin - range_.begin).bytes, part.length().bytes};
  }

 private:
  char* start_;
  Range range_;
};

}  // namespace warren::copying

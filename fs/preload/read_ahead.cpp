#include "read_ahead.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>

namespace warren::preload {

std::optional<Bytes> ReadAhead::find(int fd, Version version, Range range) {
  // Below this many reads for each refill, the second copy costs more than the calls.
  constexpr uint64_t kFewestReads = 8;
  if (version != version_ || range.begin != run_.end) {
    version_ = version;
    run_ = held_ = {range.begin, range.begin};
  }
  // Reading no further ahead than the program has come bounds what a jump wastes.
  const Size window = std::min(run_.length(), kCapacity);
  if (!held_.covers(range) && window >= range.length() * kFewestReads) {
    const long count = ::syscall(SYS_pread64, fd, data_.data(), window.bytes, range.begin.bytes);
    held_ = {range.begin, range.begin + Size{static_cast<uint64_t>(std::max(count, 0L))}};
  }
  if (held_.covers(range) && version.permit->view == version.view)
    return Bytes(data_).subspan((range.begin - held_.begin).bytes, range.length().bytes);
  consume(range);
  return std::nullopt;
}

void ReadAhead::consume(Range range) { run_.end = range.end; }

}  // namespace warren::preload

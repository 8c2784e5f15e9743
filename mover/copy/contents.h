#pragma once

#include <memory>
#include <vector>

#include "status.h"
#include "warren/copy.h"

namespace warren::copying {

// Reading, writing and comparing the bytes of files. All of these block, and throw Failure.

using Buffer = std::unique_ptr<char, decltype(&std::free)>;
// Aligned for direct I/O. A large one is of huge pages, which a disk takes in far fewer pieces.
Buffer allocate_buffer(Size size);

// False if the filesystem has no direct I/O.
bool set_direct(const Fd& file, bool direct);

// Whether the copy is to leave holes where the source reads as zeros.
bool wants_holes(const Status& source, const CopyOptions& options);

// The parts of a buffer that are to be written, once it holds `length` bytes. A direct write is of
// whole pages, so the last is filled with zeros, and the file must be cut to its size afterwards.
std::vector<Bytes> parts_to_write(char* buffer, Size length, bool holes, bool direct);

// The parts of a file that are not holes, widened to multiples of kChunkSize.
std::vector<Range> find_data(const Fd& file, Size size);

void copy_contents(const Fd& source, const Fd& target, const Status& status,
                   const CopyOptions& options);
// With `from_storage`, what is cached of the target does not count.
bool same_contents(const Fd& source, const Fd& target, Range range, bool from_storage);

[[noreturn]] void fail_as_changed();
[[noreturn]] void fail_verification();

}  // namespace warren::copying

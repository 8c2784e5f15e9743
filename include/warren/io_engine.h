#pragma once

#include <memory>
#include <string_view>

#include "warren/event_loop.h"

namespace warren {

// Asynchronous file I/O with deep queues. Callbacks run on the loop's thread. Descriptors and
// buffers must outlive them.
class IoEngine {
 public:
  // io_uring, or threads where the kernel does not allow it.
  static std::unique_ptr<IoEngine> create(EventLoop& loop);
  static std::unique_ptr<IoEngine> with_threads(EventLoop& loop);
  virtual ~IoEngine() = default;

  // "io_uring" or "threads".
  virtual std::string_view name() const = 0;
  // Fills the buffer, unless the file ends first.
  void read(const Fd& file, Offset offset, MutableBytes buffer, Callback<Size> done);
  void write(const Fd& file, Offset offset, Bytes data, Callback<void> done);
  void sync(const Fd& file, Callback<void> done);

 protected:
  struct Operation {
    enum class Kind { read, write, sync } kind;
    int fd;
    Offset offset;
    char* data;
    size_t length;
    std::function<void(int64_t)> done;  // With a count, or an errno below zero.
  };
  virtual void submit(Operation operation) = 0;

 private:
  void transfer(Operation operation, Size so_far, Callback<Size> done);
};

}  // namespace warren

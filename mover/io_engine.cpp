#include "warren/io_engine.h"

#include <liburing.h>
#include <unistd.h>

#include <deque>

namespace warren {
namespace {

class ThreadEngine final : public IoEngine {
 public:
  explicit ThreadEngine(EventLoop& loop) : loop_(loop) {}
  std::string_view name() const override { return "threads"; }

 private:
  static int64_t perform(const Operation& operation) {
    const auto offset = static_cast<off_t>(operation.offset.bytes);
    const int64_t result = operation.kind == Operation::Kind::read
                               ? ::pread(operation.fd, operation.data, operation.length, offset)
                           : operation.kind == Operation::Kind::write
                               ? ::pwrite(operation.fd, operation.data, operation.length, offset)
                               : ::fdatasync(operation.fd);
    return result < 0 ? -errno : result;
  }

  void submit(Operation operation) override {
    const auto done = std::exchange(operation.done, nullptr);
    loop_.in_background([operation] { return perform(operation); },
                        [done](const Result<int64_t>& result) { done(*result); });
  }

  EventLoop& loop_;
};

class UringEngine final : public IoEngine {
 public:
  static constexpr unsigned kDepth = 256;

  UringEngine(EventLoop& loop, const io_uring& ring)
      : loop_(loop), ring_(ring), pump_(loop, [this] { pump(); }) {
    loop_.watch(ring_.ring_fd, [this] { pump(); });
  }
  UringEngine(const UringEngine&) = delete;
  UringEngine& operator=(const UringEngine&) = delete;
  ~UringEngine() override {
    loop_.unwatch(ring_.ring_fd);
    io_uring_queue_exit(&ring_);
  }

  std::string_view name() const override { return "io_uring"; }

 private:
  void submit(Operation operation) override {
    waiting_.push_back(std::move(operation));
    pump_.ring_soon();
  }

  void prepare(Operation operation) {
    io_uring_sqe* entry = io_uring_get_sqe(&ring_);
    const auto length = static_cast<unsigned>(operation.length);
    if (operation.kind == Operation::Kind::read) {
      io_uring_prep_read(entry, operation.fd, operation.data, length, operation.offset.bytes);
    } else if (operation.kind == Operation::Kind::write) {
      io_uring_prep_write(entry, operation.fd, operation.data, length, operation.offset.bytes);
    } else {
      io_uring_prep_fsync(entry, operation.fd, IORING_FSYNC_DATASYNC);
    }
    io_uring_sqe_set_data64(entry, ++last_id_);
    in_flight_.emplace(last_id_, std::move(operation.done));
  }

  void pump() {
    for (; !waiting_.empty() && in_flight_.size() < kDepth; waiting_.pop_front()) {
      prepare(std::move(waiting_.front()));
    }
    if (io_uring_sq_ready(&ring_) > 0) io_uring_submit(&ring_);
    if (io_uring_sq_ready(&ring_) > 0) pump_.ring_within(1ms);  // The kernel is short of memory.
    for (io_uring_cqe* completion = nullptr; io_uring_peek_cqe(&ring_, &completion) == 0;) {
      const auto done = std::move(in_flight_.extract(completion->user_data).mapped());
      const int result = completion->res;
      io_uring_cqe_seen(&ring_, completion);
      done(result);
      if (!waiting_.empty()) pump_.ring_soon();
    }
  }

  EventLoop& loop_;
  io_uring ring_;
  Alarm pump_;
  std::deque<Operation> waiting_;
  std::unordered_map<uint64_t, std::function<void(int64_t)>> in_flight_;
  uint64_t last_id_ = 0;
};

}  // namespace

std::unique_ptr<IoEngine> IoEngine::with_threads(EventLoop& loop) {
  return std::make_unique<ThreadEngine>(loop);
}

std::unique_ptr<IoEngine> IoEngine::create(EventLoop& loop) {
  io_uring ring{};
  if (io_uring_queue_init(UringEngine::kDepth, &ring, 0) != 0) return with_threads(loop);
  auto engine = std::make_unique<UringEngine>(loop, ring);
  // Plain reads and writes came with this feature, in Linux 5.6.
  if ((ring.features & IORING_FEAT_RW_CUR_POS) == 0) return with_threads(loop);
  return engine;
}

void IoEngine::transfer(Operation operation, Size so_far, Callback<Size> done) {
  operation.done = [this, rest = operation, so_far,
                    done = std::move(done)](int64_t result) mutable {
    const bool reading = rest.kind == Operation::Kind::read;
    if (result == 0 && !reading && rest.length > 0) result = -EIO;
    if (result < 0 && result != -EINTR) {
      return done(system_error(static_cast<int>(-result), reading ? "read" : "write"));
    }
    const Size count{static_cast<uint64_t>(std::max<int64_t>(result, 0))};
    if (result == 0 || count.bytes == rest.length) return done(so_far + count);
    rest.offset = rest.offset + count;
    rest.data += count.bytes;
    rest.length -= count.bytes;
    transfer(rest, so_far + count, std::move(done));
  };
  submit(std::move(operation));
}

void IoEngine::read(const Fd& file, Offset offset, MutableBytes buffer, Callback<Size> done) {
  transfer({Operation::Kind::read, file.get(), offset, buffer.data(), buffer.size()}, {},
           std::move(done));
}

void IoEngine::write(const Fd& file, Offset offset, Bytes data, Callback<void> done) {
  transfer(
      {Operation::Kind::write, file.get(), offset, const_cast<char*>(data.data()), data.size()}, {},
      without_value(std::move(done)));
}

void IoEngine::sync(const Fd& file, Callback<void> done) {
  submit(
      {Operation::Kind::sync, file.get(), {}, nullptr, 0, [done = std::move(done)](int64_t result) {
         result < 0 ? done(system_error(static_cast<int>(-result), "sync")) : done({});
       }});
}

}  // namespace warren

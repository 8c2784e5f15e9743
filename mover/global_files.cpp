#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <list>
#include <thread>

#include "backing.h"
#include "durable_writer.h"

namespace warren {
namespace {

constexpr int kYield = 5;

class OpenBacking final : public BackingFile, public std::enable_shared_from_this<OpenBacking> {
 public:
  OpenBacking(EventLoop& loop, IoEngine& engine, Fd file, bool closing_blocks)
      : loop_(loop), engine_(engine), file_(std::move(file)), closing_blocks_(closing_blocks) {}
  OpenBacking(const OpenBacking&) = delete;
  OpenBacking& operator=(const OpenBacking&) = delete;
  ~OpenBacking() override {
    if (!closing_blocks_) return;
    loop_.offload([file = std::make_shared<Fd>(std::move(file_))] { *file = {}; }, [] {});
  }

  void read(Offset offset, MutableBytes buffer, Callback<Size> done) override {
    engine_.read(file_, offset, buffer,
                 [self = shared_from_this(), done = std::move(done)](Result<Size> result) {
                   done(std::move(result));
                 });
  }

  void seek(Offset offset, int whence, Callback<std::optional<Offset>> done) override {
    const auto work = [self = shared_from_this(), offset, whence]() -> std::optional<Offset> {
      const off_t found = ::lseek(self->file_.get(), static_cast<off_t>(offset.bytes), whence);
      if (found < 0 && errno == ENXIO) return std::nullopt;
      return Offset{static_cast<uint64_t>(check(found, "lseek"))};
    };
    loop_.in_background(work, std::move(done));
  }

  int descriptor() const override { return file_.get(); }

 private:
  EventLoop& loop_;
  IoEngine& engine_;
  Fd file_;
  bool closing_blocks_;
};

class RealGlobalFiles final : public GlobalFiles {
 public:
  RealGlobalFiles(EventLoop& loop, const GlobalDir& dir)
      : loop_(loop),
        dir_(dir),
        read_engine_(IoEngine::create(loop)),
        writer_(write_loop_, dir),
        write_thread_([this] {
          // On Linux this is for the thread and those it starts: applications come first.
          ::setpriority(PRIO_PROCESS, 0,
                        std::min(::getpriority(PRIO_PROCESS, 0) + kYield, PRIO_MAX - 1));
          write_loop_.run();
        }) {}
  RealGlobalFiles(const RealGlobalFiles&) = delete;
  RealGlobalFiles& operator=(const RealGlobalFiles&) = delete;
  ~RealGlobalFiles() override {
    write_loop_.post([this] { write_loop_.stop(); });
    write_thread_.join();
  }

  void open(const pb::Backing& backing, Callback<std::shared_ptr<BackingFile>> done) override {
    // Only a direct read is sure to see what another NFS client has written.
    const int flags = O_RDONLY | (dir_.is_nfs() && backing.changed() ? O_DIRECT : 0);
    loop_.in_background([this, backing, flags] { return open_backing(dir_, backing, flags); },
                        [this, done = std::move(done)](Result<Fd> file) {
                          if (!file) return done(file.error());
                          done({std::make_shared<OpenBacking>(loop_, *read_engine_,
                                                              std::move(*file), dir_.is_nfs())});
                        });
  }

  void write(Write write, Task released, Callback<pb::Identity> done) override {
    // The other thread only borrows it: what it holds belongs to this one.
    const auto job =
        jobs_.insert(jobs_.end(), {std::move(write), std::move(released), std::move(done)});
    const auto on_released = [this, job] {
      loop_.post([job] {
        job->write = {};
        job->released();
      });
    };
    const auto on_done = [this, job](Result<pb::Identity> result) {
      loop_.post([this, job, result = std::move(result)] {
        job->done(result);
        jobs_.erase(job);
      });
    };
    write_loop_.post([=, this] { writer_.write(job->write, on_released, on_done); });
  }

  Description describe() const override { return writer_.describe(); }

 private:
  struct Job {
    Write write;
    Task released;
    Callback<pb::Identity> done;
  };

  EventLoop& loop_;
  const GlobalDir& dir_;
  std::unique_ptr<IoEngine> read_engine_;
  std::list<Job> jobs_;
  EventLoop write_loop_;
  DurableWriter writer_;
  std::thread write_thread_;
};

}  // namespace

std::unique_ptr<GlobalFiles> open_global_files(EventLoop& loop, const GlobalDir& dir) {
  return std::make_unique<RealGlobalFiles>(loop, dir);
}

}  // namespace warren

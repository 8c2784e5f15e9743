#include "small_writes.h"

#include <fcntl.h>
#include <sys/uio.h>
#include <unistd.h>

#include <climits>

#include "backing.h"

namespace warren {
namespace {

constexpr size_t kBatch = 64;

}  // namespace

void write_buffered(const Fd& file, const GlobalFiles::Write& write) {
  for_each_run(write, [&](Range run, std::span<const Bytes> parts) {
    std::vector<iovec> vectors;
    for (const Bytes part : parts.first(std::min<size_t>(parts.size(), IOV_MAX)))
      vectors.push_back({const_cast<char*>(part.data()), part.size()});
    Size skip{static_cast<uint64_t>(
        check(::pwritev(file.get(), vectors.data(), static_cast<int>(vectors.size()),
                        static_cast<off_t>(run.begin.bytes)),
              "write"))};
    // Whatever that left, part by part.
    for (Offset at = run.begin; const Bytes part : parts) {
      const Size done = std::min(skip, size_of(part));
      write_at(file, at + done, part.subspan(done.bytes), "write");
      skip -= done;
      at = at + size_of(part);
    }
  });
}

SmallWrites::SmallWrites(EventLoop& loop, const GlobalDir& dir)
    : loop_(loop), dir_(dir), alarm_(loop, [this] { start_batch(); }) {}

void SmallWrites::write(const GlobalFiles::Write& write, const Task& released,
                        const Callback<pb::Identity>& done) {
  waiting_.push_back({&write, released, done});
  waiting_.size() == kBatch ? start_batch() : alarm_.ring_soon();
}

void SmallWrites::start_batch() {
  if (waiting_.empty()) return;
  const auto batch = std::make_shared<std::vector<Job>>(std::exchange(waiting_, {}));
  loop_.offload([this, batch] { run(*batch); },
                [batch] {
                  for (const Job& job : *batch) {
                    job.released();
                    job.done(job.result);
                  }
                });
}

// All the data is on its way before the first sync, which so commits the journal for them all.
void SmallWrites::run(std::vector<Job>& batch) const {
  for (Job& job : batch) {
    job.result = attempt([&] {
      job.file = open_backing(dir_, job.write->backing, O_WRONLY);
      require(loop_.now() <= job.write->not_after, EAGAIN);
      write_buffered(job.file, *job.write);
      return status_of(job.file).identity;
    });
  }
  for (const Job& job : batch) {
    if (job.result && batch.size() > 1)
      ::sync_file_range(job.file.get(), 0, 0, SYNC_FILE_RANGE_WRITE);
  }
  for (Job& job : batch) {
    if (job.result && ::fdatasync(job.file.get()) != 0) job.result = system_error(errno, "sync");
    job.file = {};
  }
}

}  // namespace warren

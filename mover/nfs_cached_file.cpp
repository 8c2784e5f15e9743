#include "nfs_cached_file.h"

#include <fcntl.h>
#include <unistd.h>

#include "backing.h"
#include "small_writes.h"

namespace warren {
namespace {
// A third of what a mover is granted at most, so that new grants come before it runs out.
constexpr Size kMostUnsynced = 32_MiB;
}  // namespace

bool NfsCachedFile::suits(const GlobalFiles::Write& write) {
  size_t runs = 0;
  bool whole_pages = true;
  for_each_run(write, [&](Range run, std::span<const Bytes>) {
    ++runs;
    whole_pages =
        whole_pages && run == Range{run.begin.floor(page_size()), run.end.floor(page_size())};
  });
  return write.uncached && only_adds_data(write) && whole_pages && runs > 1;
}

// Nothing should read the pages here, and other nodes may yet change them.
NfsCachedFile::~NfsCachedFile() {
  if (file_) ::posix_fadvise(file_.get(), 0, 0, POSIX_FADV_DONTNEED);
}

void NfsCachedFile::write(const GlobalFiles::Write& write, Task released, Callback<void> done) {
  waiting_.push_back({&write, std::move(released), std::move(done)});
  if (!std::exchange(busy_, true)) loop_.soon([this] { advance(); });
}

void NfsCachedFile::advance() {
  busy_ = !waiting_.empty() || !unsynced_.empty();
  if (!busy_) return;
  if (waiting_.empty() || unsynced_bytes_ >= kMostUnsynced) {
    // Also after a failed write, whose pages must be gone before its grant is.
    return loop_.in_background([this] { check(file_ ? ::fdatasync(file_.get()) : 0, "sync"); },
                               [this](const Result<void>& synced) { on_synced(synced); });
  }
  const auto batch = std::make_shared<std::vector<Job>>(std::exchange(waiting_, {}));
  loop_.in_background([this, batch] { fill_cache(*batch); },
                      [this, batch](const Result<void>& written) {
                        if (!written) written_ = written;
                        for (Job& job : *batch) {
                          unsynced_bytes_ += data_size(*job.write);
                          job.released();
                          unsynced_.push_back(std::move(job));
                        }
                        advance();
                      });
}

void NfsCachedFile::fill_cache(std::vector<Job>& batch) {
  if (!file_) file_ = open_file(path_, O_WRONLY);
  for (Job& job : batch) {
    job.too_late = loop_.now() > job.write->not_after;
    if (!job.too_late) write_buffered(file_, *job.write);
  }
  // If the sync sent the pages, it would have the server sync each run by itself after all.
  ::sync_file_range(file_.get(), 0, 0, SYNC_FILE_RANGE_WRITE);
}

void NfsCachedFile::on_synced(const Result<void>& synced) {
  const Result<void> written = std::exchange(written_, {});
  const std::vector<Job> jobs = std::exchange(unsynced_, {});
  unsynced_bytes_ = {};
  advance();  // Now, because the last job's end is also this object's.
  for (const Job& job : jobs) job.done(job.too_late ? Error{EAGAIN} : written ? synced : written);
}

}  // namespace warren

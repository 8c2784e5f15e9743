#include "faults/checkpoint_loop.h"

#include <fmt/core.h>

namespace warren::testing {
namespace {

constexpr int kWritesPerFile = 4;
constexpr off_t kShardWrite = 30'011;
constexpr off_t kSharedRecord = 1501;
constexpr off_t kLogLine = 100;

Path checkpoint(int step) { return fmt::format("checkpoint.{}", step); }

}  // namespace

CheckpointLoop::CheckpointLoop(const Job& job, bool syncs) : nodes_(job.nodes()), syncs_(syncs) {
  for (int node = 0; node < nodes_; ++node) {
    mounts_.emplace_back(job.mount(node), O_PATH);
    logs_.push_back(File::create(job.mount(node) / fmt::format("log.{}", node)));
  }
  if (!take_step(1)) throw std::runtime_error(errors_.begin()->second);
}

void CheckpointLoop::start() {
  thread_ = std::async(std::launch::async, [this] {
    int step = 2;
    while (!stopping_ && take_step(step)) ++step;
  });
}

std::map<int, std::string> CheckpointLoop::stop() {
  stopping_ = true;
  thread_.get();
  logs_.clear();
  mounts_.clear();
  return errors_;
}

std::vector<CheckpointLoop::Write> CheckpointLoop::share_of(int step, int node) const {
  std::vector<Write> writes;
  for (int i = 0; i < kWritesPerFile; ++i) {
    const int record = i * nodes_ + node;
    const int seed = step * kWritesPerFile * nodes_ + record;
    writes.push_back({step, checkpoint(step) / fmt::format("shard.{}", node), i * kShardWrite,
                      pattern(seed, kShardWrite)});
    writes.push_back(
        {step, checkpoint(step) / "shared", record * kSharedRecord, pattern(-seed, kSharedRecord)});
  }
  return writes;
}

bool CheckpointLoop::take_step(int step) {
  if (!attempt(step % nodes_,
               [&](const Path& mount) { fs::create_directory(mount / checkpoint(step)); })) {
    return false;
  }
  in_parallel(nodes_, [&](int node) {
    attempt(node, [&](const Path& mount) { write_share(step, node, mount); });
  });
  const auto swap_latest = [&](const Path& mount) {
    fs::create_directory_symlink(checkpoint(step), mount / "latest.new");
    fs::rename(mount / "latest.new", mount / "latest");
    swapped_through_ = step;
  };
  const auto delete_previous = [&](const Path& mount) {
    fs::remove_all(mount / checkpoint(step - 1));
    deleted_through_ = step - 1;
  };
  return errors_.empty() && attempt((step + 1) % nodes_, swap_latest) &&
         attempt((step + 2) % nodes_, delete_previous);
}

void CheckpointLoop::write_share(int step, int node, const Path& mount) {
  std::map<Path, File> files;
  for (const Write& write : share_of(step, node)) {
    perform(files.try_emplace(write.file, mount / write.file, O_WRONLY | O_CREAT).first->second,
            write);
  }
  perform(logs_[node],
          {0, fmt::format("log.{}", node), (step - 1) * kLogLine, pattern(step, kLogLine)});
  for (auto& [path, file] : files) {
    if (syncs_ && path.filename() != "shared") file.sync();
    file.close();
  }
}

void CheckpointLoop::perform(const File& file, const Write& write) {
  file.write_at(write.offset, write.bytes);
  const std::scoped_lock lock(mutex_);
  returned_.push_back(write);
}

bool CheckpointLoop::attempt(int node, const std::function<void(const Path& mount)>& work) {
  try {
    // By name, a call could land in the bare mount point while its node restarts.
    work(fmt::format("/proc/self/fd/{}", mounts_[node].fd()));
    return true;
  } catch (const std::exception& error) {
    const std::scoped_lock lock(mutex_);
    errors_[node] = error.what();
    return false;
  }
}

int CheckpointLoop::latest(const Path& root) {
  std::error_code absent;
  const std::string target = fs::read_symlink(root / "latest", absent);
  return absent ? 0 : std::stoi(target.substr(target.find('.') + 1));
}

Verdict CheckpointLoop::has_writes(const Path& root, const std::vector<Write>& writes) {
  for (const Write& write : writes) {
    try {
      const File file(root / write.file, O_RDONLY);
      Verdict same = same_bytes(file.read_at(write.offset, std::ssize(write.bytes)), write.bytes);
      if (!same) return same << " in the write at " << write.offset << " of " << root / write.file;
    } catch (const std::system_error& error) {
      return ::testing::AssertionFailure() << error.what();
    }
  }
  return ::testing::AssertionSuccess();
}

Verdict CheckpointLoop::latest_is_whole(const Path& root) const {
  const int step = latest(root);
  if (step == 0) return ::testing::AssertionFailure() << "there is no `latest` in " << root;
  for (int node = 0; node < nodes_; ++node) {
    Verdict whole = has_writes(root, share_of(step, node));
    // Once `latest` has moved on, this checkpoint may rightly be gone.
    if (!whole && latest(root) == step) return whole;
  }
  return ::testing::AssertionSuccess();
}

Verdict CheckpointLoop::has_all_that_returned(const Path& root) const {
  const int newest = latest(root);
  if (newest < swapped_through_) {
    return ::testing::AssertionFailure()
           << "`latest` is " << newest << ", not " << swapped_through_;
  }
  for (int step = 1; step <= deleted_through_; ++step) {
    if (present(root / checkpoint(step))) {
      return ::testing::AssertionFailure() << root / checkpoint(step) << " is back";
    }
  }
  std::vector<Write> kept = returned_;
  std::erase_if(kept, [&](const Write& write) { return write.step != 0 && write.step < newest; });
  return has_writes(root, kept);
}

}  // namespace warren::testing

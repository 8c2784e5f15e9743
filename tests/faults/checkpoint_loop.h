// An application that checkpoints from every node, and remembers which of its calls returned.
#pragma once

#include <atomic>
#include <future>
#include <map>
#include <mutex>
#include <vector>

#include "support/job.h"

namespace warren::testing {

// At each step every node writes a shard, its records of one shared file, and a line of a log that
// it never closes. Then `latest` is swapped and the previous checkpoint is deleted.
class CheckpointLoop {
 public:
  // Writes the first checkpoint.
  CheckpointLoop(const Job& job, bool syncs);
  CheckpointLoop(const CheckpointLoop&) = delete;
  CheckpointLoop& operator=(const CheckpointLoop&) = delete;
  ~CheckpointLoop() { stopping_ = true; }

  // Goes on in the background until a call fails.
  void start();
  // Ends after the step in hand, and closes everything. Returns the error of each node that had
  // one.
  std::map<int, std::string> stop();

  // The step that `latest` names under `root`, or 0.
  [[nodiscard]] static int latest(const Path& root);
  // May be called at any time.
  [[nodiscard]] Verdict latest_is_whole(const Path& root) const;
  // Call after stop().
  [[nodiscard]] Verdict has_all_that_returned(const Path& root) const;

 private:
  struct Write {
    int step;  // 0 for a log, which outlives the checkpoints.
    Path file;
    off_t offset;
    std::string bytes;
  };

  [[nodiscard]] std::vector<Write> share_of(int step, int node) const;
  [[nodiscard]] static Verdict has_writes(const Path& root, const std::vector<Write>& writes);
  bool take_step(int step);
  void write_share(int step, int node, const Path& mount);
  void perform(const File& file, const Write& write);
  bool attempt(int node, const std::function<void(const Path& mount)>& work);

  int nodes_;
  bool syncs_;
  std::vector<File> mounts_;
  std::vector<File> logs_;
  std::mutex mutex_;
  std::vector<Write> returned_;
  std::map<int, std::string> errors_;
  int swapped_through_ = 0;
  int deleted_through_ = 0;
  std::atomic<bool> stopping_ = false;
  std::future<void> thread_;
};

}  // namespace warren::testing

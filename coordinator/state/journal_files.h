#pragma once

#include "journal.h"
#include "warren/global_dir.h"

namespace warren {

// The local copy is STATE/USER/JOB/.coordinator/journal.
constexpr const char* kCoordinatorDir = ".coordinator";
constexpr const char* kJournalFile = "journal";

// The copy that goes further, or an empty job if there is none. It counts as whole only if it is
// the local one, since the other lags.
Replayed load_journal(const Path& local, const Path& on_global);

// The journal as two files. The local one is written before each answer, and survives the
// coordinator's death. The one on global follows in the background, and survives its host.
class JournalFiles final : public Journal {
 public:
  JournalFiles(Scheduler& scheduler, Path local, Path on_global);

  bool is_busy() const { return copying_; }
  // Nothing more is written.
  void close();

  bool append(std::string bytes) override;
  void replace(std::string bytes) override;
  void make_durable(Callback<void> done) override;
  void sync_locally(Callback<void> done) override;

 private:
  // What global's copy still lacks.
  struct Backlog {
    std::string bytes;
    bool is_whole = false;  // It starts with a snapshot.
  };

  void copy_to_global();

  Scheduler& scheduler_;
  Path local_path_;
  Path global_path_;
  std::string local_context_;
  std::shared_ptr<Fd> local_;  // Null while the local copy is behind.
  Offset local_size_;
  Fd on_global_;
  Offset global_size_;
  Backlog backlog_;
  bool copying_ = false;
  bool closed_ = false;
  std::vector<Callback<void>> copy_waiters_;  // For the copy under way.
  std::vector<Callback<void>> next_waiters_;
  Alarm copy_alarm_;
};

}  // namespace warren

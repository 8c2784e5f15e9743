#pragma once

#include "coordinator/requests/recalls.h"
#include "demand.h"

namespace warren {

// Decides where in the log a file's data is committed.
//
// FUSE reports every close at once, but says only later which was a description's last. So a close
// of a file that is still hidden commits it tentatively, to hold its place in the order. The
// commit is firmed if that was the last close, and retracted if writing goes on.
class Commits {
 public:
  Commits(Scheduler& scheduler, Ledger& ledger, Recalls& recalls, Demand& demand, Task wake);

  void on_opened();
  void on_close(const pb::Handle& handle);
  void on_last_close(const pb::Handle& handle, bool dirty);
  void on_reopened(const pb::Handle& handle);
  // Its node is dead. An empty close was most likely a shell's, before the program wrote.
  void on_lost(const pb::Handle& handle);
  // Puts all of the file's changes so far firmly into the log.
  void commit(FileId file);
  // Commits the files that are open in the directory, and have no name on global yet.
  void commit_new_files_in(FileId dir);
  // Call before logging another step about the file, which relies on the commits before it.
  void make_firm(FileId file);
  // Takes a file that was never published out of the log, if nothing was logged after it.
  void unlog(FileId file);
  // A file that was never published has come and gone there, which no step shows on global.
  void note_silent_change(FileId dir) { retimed_.insert(dir); }
  void log_directory_times();
  // Steps up to here are being waited for or worked on, and so stay as they are.
  void freeze_through(StepId step) { frozen_through_ = std::max(frozen_through_, step); }
  // Steps up to here are being synced to the stages. Their commits must not merge with later ones,
  // whose data a power cut could take.
  void keep_apart_through(StepId step) { apart_through_ = step; }
  // That sync has ended, so the step may absorb an earlier one.
  void on_synced(StepId step);

  // Decides about tentative commits at the head of the log whose time is up.
  void settle_head();
  // The commit has waited long enough for the other writers to close, so that theirs join it.
  bool is_ripe(const pb::Step& step) const;

 private:
  void log_commit(FileId file, pb::Commit::Firmness firmness, const pb::Handle* handle);
  StepId tentative_commit(const pb::Handle& handle) const;
  void firm(StepId id);
  void retract(StepId id);
  void absorb_neighbours(StepId id);
  void absorb_previous(State::Log::const_iterator step, StepId kept_through);
  bool awaits_silent_writer(const Body& body) const;
  Duration time_left(const pb::Step& step) const;
  void commit_files_held_open();

  Ledger& ledger_;
  const State& state_;
  Recalls& recalls_;
  Demand& demand_;
  StepId frozen_through_;
  StepId apart_through_{};
  absl::btree_set<FileId> retimed_;
  Alarm head_alarm_;
  Alarm held_open_alarm_;
};

}  // namespace warren

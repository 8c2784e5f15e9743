#pragma once

#include "backlog.h"
#include "hard_links.h"
#include "plan.h"
#include "resume_log.h"

namespace warren::copying {

// What follows from each finished task: the order of a copy. There are no phases, except that
// extras are deleted only after the whole source was walked. No I/O.
class Schedule {
 public:
  // `receipts` are those of an interrupted run.
  Schedule(const Plan& plan, Receipts receipts, CopySummary& summary);

  void on_done(const Work& work, msg::Outcome& outcome);
  // The work is to be done again, and may have left drafts behind.
  void on_lost(Work work);
  // Adds to the backlog whatever has become ready, with at most so many large files begun.
  void advance(size_t large_files_at_once);

  Backlog& backlog() { return backlog_; }
  // The walk is not too far ahead.
  bool may_walk() const;
  bool has_spared_extras() const { return spared_extras_; }
  CopyProgress progress() const;

 private:
  using Large = std::shared_ptr<LargeFile>;

  Hold hold(Directory directory);
  void descend(const Hold& parent, const std::string& name, Directory::Fate fate, WalkToken walk);
  void remove(const Hold& directory, std::string names, bool litter);
  void conclude(Directory directory);
  void on_listed(const Work& work, msg::Outcome& outcome);
  void list_again(const Hold& directory);
  void on_whole_copied(const Hold& directory, const msg::Outcome& outcome);
  void on_examined(const Work& work, msg::Outcome& outcome);
  void on_file(const Hold& directory, File file);
  void begin(const Large& large);
  void on_created(const Large& large, const msg::Outcome& outcome);
  void on_span_done(const Work& work, const msg::Outcome& outcome);
  void after_spans(const Large& large, msg::Task::Kind kind);

  const Plan& plan_;
  Receipts receipts_;
  CopySummary& summary_;
  // Directories that nothing holds any more.
  std::shared_ptr<std::vector<Directory>> ripe_ = std::make_shared<std::vector<Directory>>();
  Backlog backlog_;
  HardLinks hard_links_;
  std::weak_ptr<const bool> walk_;
  bool walk_failed_ = false;
  bool spared_extras_ = false;
  std::vector<std::pair<Hold, std::string>> extras_;
  std::deque<std::pair<Hold, File>> large_waiting_;
  Size large_waiting_bytes_;
  size_t large_begun_ = 0;
};

}  // namespace warren::copying

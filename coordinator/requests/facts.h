#pragma once

#include <absl/container/flat_hash_set.h>

#include <deque>
#include <set>

#include "busy_directories.h"
#include "coordinator/sessions.h"
#include "warren/global.h"

namespace warren {

// Finds out what global holds, in the background, and records it. Only the coordinator looks names
// up there: its NFS client is also the publisher's, so it never has a stale view of the job's work.
//
// The methods that return bool return true if the call may go on, and otherwise retry it later.
class Facts {
 public:
  Facts(Scheduler& scheduler, Ledger& ledger, Sessions& sessions, Global& global, Task on_idle);

  // The state's entry for the name, or its lack of one, is as good as a fresh look.
  bool has_examined(const CallPtr& call, const pb::Name& name);
  bool has_recent_attrs(const CallPtr& call, FileId file);
  // As good as after an open on NFS, which asks the server.
  bool has_fresh_attrs(const CallPtr& call, FileId file);
  bool has_xattrs(const CallPtr& call, FileId file);
  // Global accepts a file like this one. If it does not, the call is refused.
  bool can_store(const CallPtr& call, const pb::Made& sample);
  // A name has been made there.
  void on_made(FileId dir);
  // The directory as the job sees it.
  void list(FileId dir, Callback<pb::Listing> done);

  // A look at global must not overlap steps that were logged after it began, or its findings would
  // pass for newer than they are. Steps up to this one may be published.
  StepId publishable_through() const;
  // Nor may it overlap a directory's move. True once no look is under way, and none will start.
  bool hold_still();
  void carry_on();

 private:
  // `prepare` returns the blocking work, and runs when looking is allowed.
  template <class Prepare, class Done>
  void look(Prepare prepare, Done done);
  bool may_look() const { return !holding_ && !is_directory_adrift(); }
  bool is_directory_adrift() const;
  std::string path_of(const pb::Name& name) const;
  void examine(const CallPtr& call, const pb::Name& name);
  void learn(const pb::Name& name, const std::optional<Finding>& finding);
  bool is_settled(const pb::Name& name) const;
  void forget_oldest();

  Scheduler& scheduler_;
  Ledger& ledger_;
  const State& state_;
  Sessions& sessions_;
  Global& global_;
  Task on_idle_;
  BusyDirectories busy_;
  std::multiset<StepId> looks_;  // The log's end when each began.
  bool holding_ = false;
  std::vector<Task> held_;
  absl::flat_hash_map<FileId, Instant> examined_at_;
  std::deque<FileId> learned_;
  absl::flat_hash_set<std::string> storable_;
};

}  // namespace warren

#pragma once

#include "coordinator/context.h"

namespace warren {

// Has the nodes make their stages durable, for `--fsync stage`.
//
// It asks every node with unsynced writes, not just the file's: publishing stops at the first lost
// change, so what an fsync covers is only as safe as all that is ahead of it in the log.
class StageSyncs {
 public:
  explicit StageSyncs(Context& context);

  // Calls back when all undrained writes reported so far are durable. Fails if a node cannot see
  // to that.
  void sync(Callback<void> done);
  void on_progress(NodeId node, const pb::Progress& progress);
  // The node's process has ended.
  void on_gone(NodeId node);

 private:
  bool can_answer(NodeId node) const;
  void start_round();
  void finish_round();
  void take_answer(NodeId node, bool synced);
  void give_up_on_silent_nodes();

  Context& job_;
  absl::flat_hash_map<NodeId, Stamp> synced_through_;
  absl::btree_map<NodeId, Stamp> awaited_;
  bool failed_ = false;
  std::vector<Callback<void>> waiters_;
  std::vector<Callback<void>> next_waiters_;  // They came during a round, and share the next.
  Alarm watchdog_;
};

}  // namespace warren

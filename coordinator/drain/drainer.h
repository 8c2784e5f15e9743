#pragma once

#include "chunk_queues.h"
#include "commits.h"
#include "grants.h"
#include "warren/global_dir.h"

namespace warren {

// Decides which staged bytes go to global next, and who writes them.
//
// Only a body's first layer drains, and of that only what is stamped up to a limit: no earlier
// write may still be unreported, and a change in place may not overtake a step logged before it.
// Whole chunks go first. Others wait for the gaps to fill, until a commit or a full stage calls.
class Drainer {
 public:
  Drainer(Scheduler& scheduler, Ledger& ledger, Sessions& sessions, Recalls& recalls,
          Demand& demand, Commits& commits, const JobPaths& paths, Task wake);

  void advance(const Changes& changes);
  void on_progress(NodeId node, const pb::Progress& progress);
  // A node's process has ended, or who holds whose bytes has changed.
  void on_gone(NodeId node);
  void on_demand();
  // While the publisher moves files, a mover that misses one proves nothing.
  void set_publishing(bool active);

  // Everything that the commit covers is durable on global.
  bool has_drained(const pb::Step& commit) const;
  const Grants& grants() const { return grants_; }
  // Hidden files that nothing needs and no mover writes.
  std::vector<BodyId> take_garbage() { return std::exchange(garbage_, {}); }

 private:
  struct Work {
    absl::btree_set<Offset>
        blocked;                     // Chunks that wait for a grant's end, a truncation or a retry.
    absl::btree_set<Offset> early;   // Chunks that wait for the limit.
    Stamp earliest = Stamp::max();   // The limit that some of them wait for.
    absl::btree_set<Offset> sparse;  // Chunks that wait for their gaps to fill.
    absl::btree_map<Offset, Offset> busy;  // Granted ranges, by their end.
    absl::btree_set<Offset> granted;       // Chunks, while the body is hidden.
    bool ever_granted = false;
    bool squeezed = false;
    bool recalling = false;
    bool was_recalled = false;
    Instant recall_at = Instant::max();
    Instant retry_at;
    int failures = 0;
    int doubts = 0;  // Failures in a row that may pass.
    int misses = 0;
    std::optional<Error> loss;
  };
  // One chunk's grants, or one truncation's.
  struct Attempt {
    pb::Drained result;
    Range claimed;
    uint64_t generation;
    uint64_t publishing_changes;
  };

  void rescan(BodyId id);
  void review(BodyId id);
  void review_head();
  void await_limit(BodyId id, const Body& body, Stamp wanted);
  void enqueue(BodyId id, const Body& body, NodeId node, Offset chunk);
  void enqueue_chunk(BodyId id, const Body& body, Offset chunk);
  void forget(BodyId id);

  void serve_nodes();
  bool serve(NodeId node);
  bool squeeze();
  void examine(NodeId node, BodyId id, Offset chunk, bool metered);
  void set_lost_aside(BodyId id, const Body& body, std::vector<Extent>& extents,
                      pb::Drained& result);
  void truncate(NodeId node, BodyId id, const Body& body);
  std::vector<Extent> select(const Body& body, Work& work, Range& range, Stamp limit, Size most);
  void issue(BodyId id, pb::Grant grant, const std::vector<Share>& shares, Attempt attempt,
             bool metered);
  void on_outcome(BodyId id, const Attempt& attempt, const Grants::Outcome& outcome);
  void on_failure(BodyId id, const Attempt& attempt, const Error& error);
  void report_silent_nodes();

  Stamp limit(BodyId id, const Body& body) const;
  bool wants_all(const Body& body, const Work& work) const;
  bool needs_truncation(const Body& body) const;
  NodeId any_node();

  Scheduler& scheduler_;
  Ledger& ledger_;
  const State& state_;
  Sessions& sessions_;
  Recalls& recalls_;
  Demand& demand_;
  Commits& commits_;
  const JobPaths& paths_;
  Task wake_;
  Grants grants_;
  ChunkQueues queues_;
  std::map<BodyId, Work> work_;
  absl::btree_set<NodeId> ready_;
  absl::btree_set<NodeId> stalled_;  // By the pause or the rate limit.
  absl::btree_set<BodyId> to_review_;
  absl::btree_set<BodyId> to_recall_;
  absl::btree_set<BodyId> with_sparse_;
  absl::btree_set<BodyId> troubled_;
  absl::btree_set<std::pair<Stamp, BodyId>> behind_head_;
  std::vector<BodyId> garbage_;
  bool membership_changed_ = true;
  Size page_{4096};
  NodeId last_volunteer_{};
  uint64_t publishing_changes_ = 0;  // Odd while the publisher is at work.
  Instant next_round_;
  Alarm rate_alarm_;
  Alarm recall_alarm_;
  Alarm watchdog_;
};

}  // namespace warren

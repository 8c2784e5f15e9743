#pragma once

#include <map>

#include "coordinator/sessions.h"
#include "ownership.h"

namespace warren {

// The grants that movers hold, and how many more each may take. Grants do not expire, and are not
// journalled: a new coordinator gives none until every node has finished the old ones.
class Grants {
 public:
  // What came of the grants for one chunk.
  struct Outcome {
    std::optional<Error> error;
    bool interrupted = false;  // An owner's process ended.
    std::optional<pb::Identity> identity;
  };
  using Done = std::function<void(const Outcome&)>;

  Grants(Scheduler& scheduler, const State& state, Sessions& sessions);

  // Sends each share's owner a copy of `grant` with its extents.
  void issue(const pb::Grant& grant, const std::vector<Share>& shares, bool metered, Done done);
  void on_done(NodeId node, const pb::GrantDone& done);
  void on_quiet(NodeId node);
  void on_gone(NodeId node);

  bool has_room(NodeId node) const;
  bool is_idle(NodeId node) const;
  bool is_idle() const { return outstanding_ == 0; }
  // Since the node last finished a grant, if it has any.
  Duration stalled_for(NodeId node) const;
  // Measured while it had grants, and no more than its limit. Nothing until that is known.
  std::optional<double> bytes_per_second(NodeId node) const;
  // How long the node's rate limit makes it wait, and how much it may then take at once.
  Duration delay(NodeId node) const;
  Size portion(NodeId node) const;
  // The nodes that may still be writing for an earlier coordinator.
  const absl::btree_set<NodeId>& unheard() const { return unheard_; }

 private:
  struct Group {
    Outcome outcome;
    size_t outstanding = 0;
    Done done;
  };
  struct Held {
    std::shared_ptr<Group> group;
    Size bytes;
  };
  struct Mover {
    std::map<GrantId, Held> grants;
    Size bytes;
    Instant free_at;
    Instant last_progress;
    Duration recent_time{};
    Size recent_bytes;
  };

  void finish(Mover& mover, GrantId id);
  static std::optional<double> measured_rate(const Mover& mover);

  Scheduler& scheduler_;
  const State& state_;
  Sessions& sessions_;
  absl::node_hash_map<NodeId, Mover> movers_;
  absl::btree_set<NodeId> unheard_;
  GrantId last_id_{};
  size_t outstanding_ = 0;
};

}  // namespace warren

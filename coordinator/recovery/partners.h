#pragma once

#include "coordinator/sessions.h"

namespace warren {

// Gives each node that wants one a partner in another failure group. A node's group is the one it
// names, or else its host; on a job's only host, any other node will do.
//
// When a partner is replaced, its copy stays and counts until the next one's is whole.
class Partners {
 public:
  Partners(Scheduler& scheduler, Ledger& ledger, Sessions& sessions);

  // A node has joined, restarted or gone.
  void on_membership_change();
  // `partner` has a whole copy of the node's stage.
  void on_copied(NodeId node, NodeId partner);

 private:
  enum class Fitness { none, same_host, good };

  Fitness fitness(NodeId node, NodeId candidate) const;
  NodeId choose(NodeId node, absl::flat_hash_map<NodeId, int>& wards) const;
  void assign();
  void replace(NodeId node, NodeId partner);
  void record(NodeId node, NodeId partner, NodeId former);
  bool keeps_copy(NodeId node, NodeId holder) const;

  Ledger& ledger_;
  const State& state_;
  Sessions& sessions_;
  absl::btree_set<NodeId> told_;  // Where their partners are, since the membership last changed.
  Alarm alarm_;
};

}  // namespace warren

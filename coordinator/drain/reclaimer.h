#pragma once

#include "demand.h"

namespace warren {

// Tells nodes which segments of their stages to reuse: those that are sealed and that no extent
// refers to, once the journal on global says so too. Until then, recovery might need them.
class Reclaimer {
 public:
  Reclaimer(Scheduler& scheduler, Ledger& ledger, Sessions& sessions, Demand& demand);

  void on_sealed(NodeId node, SegmentId segment);
  void advance(const Changes& changes);

 private:
  using Segment = std::pair<NodeId, SegmentId>;

  void free_emptied();

  Ledger& ledger_;
  Sessions& sessions_;
  Demand& demand_;
  absl::btree_set<Segment> sealed_;
  std::vector<Segment> emptied_;
  bool waiting_ = false;
  Alarm alarm_;
};

}  // namespace warren

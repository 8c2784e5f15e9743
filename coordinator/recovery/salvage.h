#pragma once

#include "coordinator/context.h"
#include "losses.h"

namespace warren {

// Keeps the writes that a restarted node finds in its stage, but that have no place in the job.
// They go to files of their own, because in their real ones they could show out of order.
class Salvage {
 public:
  explicit Salvage(Context& context) : job_(context) {}

  // Redirects what has no place.
  void sort_out(pb::Reported& reported);
  // The node has reported all that it found.
  void finish(NodeId node);

 private:
  FileId stand_in_for(NodeId node, FileId file);

  Context& job_;
  std::map<NodeId, ReplaySorter> sorters_;
  std::map<FileId, FileId> stand_ins_;
};

}  // namespace warren

#pragma once

#include "context.h"

namespace warren {

// Keeps the writes that a restarted node finds in its stage, but that have no place in the job.
// They go to files of their own, because in their real ones they could show out of order.
class Salvage {
 public:
  explicit Salvage(Context& context) : job_(context) {}

  // Redirects what has no place. Everything stamped later goes the same way.
  void sort_out(NodeId node, pb::Reported& reported);
  // The node has reported all that it found.
  void finish();

 private:
  FileId stand_in_for(NodeId node, FileId file);

  Context& job_;
  Stamp cut_ = Stamp::max();
  std::map<FileId, FileId> stand_ins_;
};

}  // namespace warren

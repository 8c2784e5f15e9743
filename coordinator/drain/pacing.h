#pragma once

#include "coordinator/context.h"
#include "create_storms.h"
#include "publishing.h"

namespace warren {

// Holds the backlog to what the drain, at its measured speed, can finish in time: before the job's
// deadline if it has one, and in any case within ten minutes.
class Pacing {
 public:
  Pacing(Context& context, const Drainer& drainer, const Publishing& publishing)
      : job_(context),
        drainer_(drainer),
        publishing_(publishing),
        storms_(context.scheduler, context.ledger, context.demand) {}

  void on_membership_change();
  // Tells the node how far it may write, given that it has written `written` bytes so far.
  void advise(NodeId node, Size written);
  // True if the log has time for another file. Otherwise the call is retried.
  bool has_time_for(const CallPtr& call);

 private:
  // Nothing if there is no limit.
  std::optional<Duration> time_allowed() const;

  Context& job_;
  const Drainer& drainer_;
  const Publishing& publishing_;
  CreateStorms storms_;
  Stamp deadline_ = Stamp::max();
  absl::flat_hash_map<NodeId, uint64_t> advised_;
};

}  // namespace warren

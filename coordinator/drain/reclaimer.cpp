#include "reclaimer.h"

namespace warren {

Reclaimer::Reclaimer(Scheduler& scheduler, Ledger& ledger, Sessions& sessions, Demand& demand)
    : ledger_(ledger),
      sessions_(sessions),
      demand_(demand),
      alarm_(scheduler, [this] { free_emptied(); }) {}

void Reclaimer::on_sealed(NodeId node, SegmentId segment) {
  if (ledger_.state().member(node).live_segments.contains(segment)) {
    sealed_.emplace(node, segment);
    return;
  }
  emptied_.emplace_back(node, segment);
  alarm_.ring_soon();
}

void Reclaimer::advance(const Changes& changes) {
  for (const auto& [node, segment] : changes.emptied_segments) {
    if (sealed_.erase({node, segment}) != 0) on_sealed(node, segment);
  }
}

void Reclaimer::free_emptied() {
  if (waiting_ || emptied_.empty()) return;
  waiting_ = true;
  ledger_.make_durable([this, batch = std::exchange(emptied_, {})](const Result<void>& result) {
    waiting_ = false;
    if (!result) {
      emptied_.insert(emptied_.end(), batch.begin(), batch.end());
      demand_.report("journal", result.error(), StepId{UINT64_MAX}, 0);
      return alarm_.ring_within(1s);
    }
    demand_.clear("journal");
    for (const auto& [node, segment] : batch)
      sessions_.orders(node).add_free_segments(raw(segment));
    free_emptied();
  });
}

}  // namespace warren

#include "node_figures.h"

namespace warren {
namespace {

// The words are documented, and the most serious comes first.
const char* obstacle_of(const Context& job, const Grants& grants, NodeId id) {
  const bool idle = grants.is_idle(id);
  if (idle && job.state.member(id).backlog == Size{}) return "";
  const NodeId holder = job.state.holder(id);
  if (holder == NodeId{}) return "lost";
  if (job.sessions.silence(holder) >= kSilenceBeforeDeath) return "silent";
  if (grants.stalled_for(holder) >= kSlowGlobal) return "global";
  if (!grants.unheard().empty()) return "restart";
  if (!job.demand.problems().empty() && grants.is_idle(holder)) return "error";
  if (!job.demand.is_flowing() && !job.demand.has_waiters())
    return job.state.job().paused() ? "paused" : "creates";
  if (grants.delay(holder) > 0s) return "rate-limit";
  return grants.is_idle(holder) ? "order" : "";
}

}  // namespace

void add_drain_figures(const Context& job, const Grants& grants, NodeId id,
                       pb::NodeStatus& status) {
  const Member& member = job.state.member(id);
  if (!member.backlog_by_second.empty()) {
    // The middle of that second. Stamps come from nodes, so they may be anything.
    const int64_t now = raw(job.ledger.time());
    const int64_t first =
        std::clamp<int64_t>(member.backlog_by_second.begin()->first, 0, now / Duration(1s).count());
    status.set_oldest_age(std::max<int64_t>(now - Duration(first * 1s + 500ms).count(), 0));
  }
  status.set_bytes_per_second(static_cast<uint64_t>(grants.bytes_per_second(id).value_or(0)));
  status.set_contested_pages(member.contested_pages);
  status.set_obstacle(obstacle_of(job, grants, id));
}

}  // namespace warren

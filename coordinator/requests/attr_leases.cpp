#include "attr_leases.h"

namespace warren {
namespace {

constexpr Duration kAttrLease = 500us;
constexpr Duration kWaitedOut = kAttrLease + kAttrLease / 100;  // The node's clock may be slower.
constexpr Duration kSweepInterval = 50ms;

}  // namespace

AttrLeases::AttrLeases(Scheduler& scheduler, Sessions& sessions)
    : scheduler_(scheduler),
      sessions_(sessions),
      started_(scheduler.now()),
      sweep_(scheduler, [this] {
        const Instant now = scheduler_.now();
        absl::erase_if(granted_, [&](const auto& entry) {
          return std::max(entry.second.at + kWaitedOut, entry.second.barred_until) < now;
        });
      }) {}

Duration AttrLeases::grant(NodeId node, FileId file) {
  const Instant now = scheduler_.now();
  Latest& latest = granted_[file];
  sweep_.ring_within(kSweepInterval);
  if (now < latest.barred_until) return 0s;
  latest.note(raw(node), now);
  return kAttrLease;
}

bool AttrLeases::have_expired(const CallPtr& call, FileId file) {
  Latest* latest = lookup(granted_, file);
  const Instant now = scheduler_.now();
  const Instant expiry =
      std::max(started_, latest != nullptr ? latest->besides(raw(call->node)) : started_) +
      kWaitedOut;
  if (expiry <= now) return true;
  // Or a node that polls the file would keep the call waiting.
  if (latest != nullptr) latest->barred_until = now + kSweepInterval;
  scheduler_.after(expiry - now, [this, call] { sessions_.retry(call); });
  return false;
}

}  // namespace warren

#include "grants.h"

#include "placement.h"

namespace warren {
namespace {

// Enough to keep a disk busy while earlier writes wait for their sync.
constexpr Size kWindowBytes = 96_MiB;
constexpr size_t kWindowGrants = 192;
constexpr Duration kRateInterval = 50ms;

}  // namespace

Grants::Grants(Scheduler& scheduler, const State& state, Sessions& sessions)
    : scheduler_(scheduler), state_(state), sessions_(sessions) {
  for (const auto& [node, member] : state.members()) {
    if (member.presence == pb::PRESENT) unheard_.insert(node);
  }
}

void Grants::issue(const pb::Grant& grant, const std::vector<Share>& shares, bool metered,
                   Done done) {
  const auto group = std::make_shared<Group>(Group{{}, shares.size(), std::move(done)});
  for (const Share& share : shares) {
    last_id_ = successor(last_id_);
    pb::Grant& sent = *sessions_.orders(share.owner).add_grants() = grant;
    sent.set_id(raw(last_id_));
    encode(share.extents, *sent.mutable_extents());
    add_sources(state_, share.extents, *sent.mutable_sources());

    Mover& mover = movers_[share.owner];
    mover.grants[last_id_] = {group, share.bytes};
    mover.bytes += share.bytes;
    const uint64_t rate = state_.member(share.owner).profile.drain_rate();
    if (!metered || rate == 0) continue;
    mover.free_at = std::max(mover.free_at, scheduler_.now() - kRateInterval) +
                    Duration(share.bytes.bytes * Duration(1s).count() / rate);
  }
}

void Grants::finish(Mover& mover, GrantId id) {
  const Held held = std::move(mover.grants.extract(id).mapped());
  mover.bytes -= held.bytes;
  if (--held.group->outstanding == 0) held.group->done(held.group->outcome);
}

void Grants::on_done(NodeId node, const pb::GrantDone& done) {
  Mover& mover = movers_[node];
  const Held* held = lookup(mover.grants, GrantId{done.grant()});
  if (held == nullptr) return;
  if (done.has_error()) held->group->outcome.error = decode(done.error());
  if (done.has_identity()) held->group->outcome.identity = done.identity();
  finish(mover, GrantId{done.grant()});
}

void Grants::on_quiet(NodeId node) { unheard_.erase(node); }

void Grants::on_gone(NodeId node) {
  unheard_.erase(node);
  Mover& mover = movers_[node];
  while (!mover.grants.empty()) {
    mover.grants.begin()->second.group->outcome.interrupted = true;
    finish(mover, mover.grants.begin()->first);
  }
}

bool Grants::has_room(NodeId node) const {
  if (!unheard_.empty() || state_.member(node).presence != pb::PRESENT) return false;
  const Mover* mover = lookup(movers_, node);
  return mover == nullptr || (mover->bytes < kWindowBytes && mover->grants.size() < kWindowGrants);
}

bool Grants::is_idle(NodeId node) const {
  const Mover* mover = lookup(movers_, node);
  return mover == nullptr || mover->grants.empty();
}

Duration Grants::delay(NodeId node) const {
  const Mover* mover = lookup(movers_, node);
  return mover != nullptr ? std::max<Duration>(mover->free_at - scheduler_.now(), 0s) : 0s;
}

Size Grants::portion(NodeId node) const {
  const uint64_t rate = state_.member(node).profile.drain_rate();
  return rate == 0 ? kChunkSize : Size{rate / (1s / kRateInterval)};
}

}  // namespace warren

#include "grants.h"

#include "coordinator/state/placement.h"

namespace warren {
namespace {

// Enough to keep a disk busy while earlier writes wait for their sync.
constexpr Size kWindowBytes = 96_MiB;
// On a slow global, what is granted must not keep more urgent data waiting for long.
constexpr double kWindowSeconds = 2;
constexpr Size kSmallestWindow = 4_MiB;
constexpr size_t kWindowGrants = 192;
constexpr Duration kRateInterval = 50ms;
constexpr Duration kRateMemory = 4s;
// Less says more about latency than about speed.
constexpr Size kLeastToMeasure = 1_MiB;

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
    if (mover.grants.empty()) mover.last_progress = scheduler_.now();
    ++outstanding_;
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
  --outstanding_;
  if (--held.group->outstanding == 0) held.group->done(held.group->outcome);
}

void Grants::on_done(NodeId node, const pb::GrantDone& done) {
  Mover& mover = movers_[node];
  const Held* held = lookup(mover.grants, GrantId{done.grant()});
  if (held == nullptr) return;
  const Instant now = scheduler_.now();
  mover.recent_time += now - std::exchange(mover.last_progress, now);
  if (!done.has_error()) mover.recent_bytes += held->bytes;
  if (mover.recent_time > kRateMemory) {
    mover.recent_time /= 2;
    mover.recent_bytes = mover.recent_bytes / 2;
  }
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
  if (mover == nullptr) return true;
  const auto rate = measured_rate(*mover);
  const Size window = rate ? Size{static_cast<uint64_t>(*rate * kWindowSeconds)} : kWindowBytes;
  return mover->bytes < std::clamp(window, kSmallestWindow, kWindowBytes) &&
         mover->grants.size() < kWindowGrants;
}

bool Grants::is_idle(NodeId node) const {
  const Mover* mover = lookup(movers_, node);
  return mover == nullptr || mover->grants.empty();
}

Duration Grants::stalled_for(NodeId node) const {
  return is_idle(node) ? 0s : scheduler_.now() - movers_.at(node).last_progress;
}

std::optional<double> Grants::measured_rate(const Mover& mover) {
  if (mover.recent_bytes < kLeastToMeasure && mover.recent_time < 1s) return std::nullopt;
  return static_cast<double>(mover.recent_bytes.bytes) /
         std::chrono::duration<double>(std::max<Duration>(mover.recent_time, 1us)).count();
}

std::optional<double> Grants::bytes_per_second(NodeId node) const {
  const auto limit = static_cast<double>(state_.member(node).profile.drain_rate());
  const Mover* mover = lookup(movers_, node);
  const auto measured = mover != nullptr ? measured_rate(*mover) : std::nullopt;
  return limit > 0 ? std::min(limit, measured.value_or(limit)) : measured;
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

#include "pacing.h"

namespace warren {
namespace {

constexpr Duration kLongestBacklog = 10min;
// For the rate's error, and for the job to end in.
constexpr Duration kReserve = 1s;
constexpr int kShareOfTimePercent = 75;
constexpr Size kLeastAllowance = 64_KiB;
// Only a rate limit makes so little last so long, and SIGTERM lifts that.
constexpr Size kLeastWithoutDeadline = 256_MiB;
constexpr Size kAllowanceUntilMeasured = 8_MiB;
constexpr size_t kLeastSteps = 16;
constexpr Duration kAmpleTime = 1min;

}  // namespace

void Pacing::on_membership_change() {
  deadline_ = Stamp::max();
  for (const auto& [node, member] : job_.state.members()) {
    if (member.presence == pb::PRESENT && member.profile.deadline() != 0) {
      deadline_ = std::min(deadline_, stamp_from(member.profile.deadline()));
    }
  }
  advised_.clear();
}

std::optional<Duration> Pacing::time_allowed() const {
  if (deadline_ == Stamp::max()) {
    return job_.state.job().paused() ? std::nullopt : std::optional(kLongestBacklog);
  }
  const Duration left =
      std::clamp<Duration>(deadline_ - job_.ledger.time() - kReserve, 0s, 2 * kLongestBacklog);
  return std::min(kLongestBacklog, left * kShareOfTimePercent / 100);
}

void Pacing::advise(NodeId node, Size written) {
  const auto time = time_allowed();
  const auto rate = drainer_.grants().bytes_per_second(node);
  uint64_t until = UINT64_MAX;
  if (time && (rate || deadline_ != Stamp::max())) {
    const Size allowance =
        rate ? Size{static_cast<uint64_t>(*rate * std::chrono::duration<double>(*time).count())}
             : kAllowanceUntilMeasured;
    const Size reach =
        written +
        std::max(allowance, deadline_ == Stamp::max() ? kLeastWithoutDeadline : kLeastAllowance);
    until = (reach - std::min(reach, job_.state.member(node).backlog)).bytes;
  }
  const auto [last, is_new] = advised_.try_emplace(node, until);
  if (is_new || std::exchange(last->second, until) != until)
    job_.sessions.orders(node).set_write_until(until);
}

bool Pacing::has_time_for(const CallPtr& call) {
  const auto time = time_allowed();
  if (time > kAmpleTime) storms_.on_create();
  const auto steps = static_cast<int64_t>(job_.state.log().size());
  if (!time || job_.state.log().size() < kLeastSteps ||
      publishing_.time_per_step() * steps <= *time)
    return true;
  if (job_.state.job().paused() && !std::exchange(call->waited, true)) {
    job_.demand.await_log(Demand::Urgency::overrides_pause, [](const Result<void>&) {});
  }
  job_.scheduler.after(20ms, [this, call] { job_.sessions.retry(call); });
  return false;
}

}  // namespace warren

#include "job_clock.h"

namespace warren {
namespace {

// Two hosts' clocks part by at most one in this many: 200 ppm, twice what a poor crystal does.
constexpr int64_t kDriftDivisor = 5000;

}  // namespace

void JobClock::share_clock(Duration base) {
  exact_ = true;
  fresh_start_ = false;
  least_offset_ = most_offset_ = base;
}

Duration JobClock::drift(Instant now) const {
  return exact_ ? 0ns : (now - measured_at_) / kDriftDivisor;
}

void JobClock::on_round_trip(Instant sent, Stamp time, Instant received) {
  if (exact_ && !fresh_start_) return;
  const Duration meanwhile = (received - sent) / kDriftDivisor;
  const Duration least = time.time_since_epoch() - received.time_since_epoch() - meanwhile;
  const Duration most = time.time_since_epoch() - sent.time_since_epoch() + meanwhile;
  least_offset_ = std::max(least, least_offset_ - drift(received));
  most_offset_ = std::min(most, most_offset_ + drift(received));
  if (fresh_start_ || least_offset_ > most_offset_) {
    least_offset_ = least;
    most_offset_ = most;
  }
  exact_ = fresh_start_ = false;
  measured_at_ = received;
}

Stamp JobClock::earliest(Instant now) const {
  return Stamp{now.time_since_epoch() + least_offset_ - drift(now)};
}

Stamp JobClock::latest(Instant now) const {
  return Stamp{now.time_since_epoch() + most_offset_ + drift(now)};
}

}  // namespace warren

#pragma once

#include "warren/scheduler.h"

namespace warren::copying {

// Spaces work out to a number of bytes a second, in the order of asking.
class Throttle {
 public:
  // A rate of zero is no limit.
  Throttle(Scheduler& scheduler, Size rate) : scheduler_(scheduler), rate_(rate) {}

  void admit(Size size, const Task& go) {
    // So much lost time may be made up, since timers and tasks come late.
    constexpr Duration kSlack = 50ms;
    if (rate_ == Size{} || size == Size{}) return go();
    const Instant now = scheduler_.now();
    const std::chrono::duration<double> cost(static_cast<double>(size.bytes) /
                                             static_cast<double>(rate_.bytes));
    paid_until_ = std::max(paid_until_.value_or(now), now - kSlack) +
                  std::chrono::duration_cast<Duration>(cost);
    scheduler_.after(*paid_until_ - now, go);
  }

 private:
  Scheduler& scheduler_;
  Size rate_;
  std::optional<Instant> paid_until_;
};

}  // namespace warren::copying

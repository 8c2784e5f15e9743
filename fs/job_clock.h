#pragma once

#include "warren/units.h"

namespace warren {

// A node's view of the job clock: bounds on the coordinator's time, and a hybrid logical clock.
//
// A write is stamped with the latest that the time can be. If it returns only once the earliest has
// passed its stamp, any write that begins afterwards, on any node, gets a later one.
class JobClock {
 public:
  // The coordinator reads this host's clock, and adds `base`.
  void share_clock(Duration base);
  // A new coordinator's clock may be set differently, so the next round trip starts afresh.
  void distrust() { fresh_start_ = true; }
  // The coordinator's clock read `time` at some moment between `sent` and `received`.
  void on_round_trip(Instant sent, Stamp time, Instant received);
  void observe(Stamp stamp) { last_ = std::max(last_, stamp); }

  Stamp next_stamp(Instant now) { return last_ = std::max(latest(now), last_ + 1ns); }
  Stamp last_stamp() const { return last_; }
  Stamp earliest(Instant now) const;
  Stamp latest(Instant now) const;
  // A round trip now would make the bounds much tighter.
  bool is_stale(Instant now) const { return drift(now) > most_offset_ - least_offset_; }

 private:
  Duration drift(Instant now) const;

  bool exact_ = false;
  bool fresh_start_ = true;
  Instant measured_at_;
  Duration least_offset_{};
  Duration most_offset_{};
  Stamp last_;
};

}  // namespace warren

#pragma once

#include "warren/units.h"

namespace warren {

// When the last of all parties acted, and the last of all others.
struct Latest {
  uint64_t party = 0;
  Instant at;
  Instant other_at;
  Instant barred_until;

  void note(uint64_t who, Instant now) {
    other_at = besides(who);
    party = who;
    at = now;
  }
  Instant besides(uint64_t who) const { return who == party ? other_at : at; }
};

}  // namespace warren

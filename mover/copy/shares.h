#pragma once

#include <map>

#include "warren/units.h"

namespace warren::copying {

// A worker, by its rank.
enum class WorkerId : uint32_t {};

// How much of one kind of work each worker may hold. Work is weighed in bytes, with a fixed number
// for each operation. A worker holds no more than it would finish by the time that all of them
// together finish everything, going by their recent speeds. So a slow one is never the long tail.
class Shares {
 public:
  void join(WorkerId worker) { accounts_[worker]; }
  void leave(WorkerId worker);
  void took(WorkerId worker, Size weight);
  // Only copying shows a worker's speed: one that writes slowly may well walk fast.
  void finished(WorkerId worker, Size weight, bool was_copying);
  // Lets old speeds fade.
  void advance(Instant now);

  // What more the worker may take, with `waiting` not yet given out. Above zero if it is idle.
  Size allowance(WorkerId worker, Size waiting) const;

 private:
  struct Account {
    Size held;
    double recent = 0;  // Weight finished, fading with age.
  };

  std::map<WorkerId, Account> accounts_;
  Account total_;
  Instant faded_at_;
};

}  // namespace warren::copying

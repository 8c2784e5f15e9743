#pragma once

#include <csignal>
#include <optional>

#include "warren/units.h"

namespace warren {

// The signals of a process that supervises children and has no event loop.
class SignalQueue {
 public:
  // Blocks these, and SIGCHLD.
  explicit SignalQueue(std::initializer_list<int> signals);

  // Nothing if the time is up or a child has ended: either way, it is time to look at the children.
  std::optional<siginfo_t> take(Duration timeout) const;

 private:
  sigset_t signals_;
};

}  // namespace warren

#include "signal_queue.h"

#include "warren/posix.h"

namespace warren {

SignalQueue::SignalQueue(std::initializer_list<int> signals) : signals_(block_signals(signals)) {
  block_signals({SIGCHLD});
  sigaddset(&signals_, SIGCHLD);
}

std::optional<siginfo_t> SignalQueue::take(Duration timeout) const {
  const timespec limit = to_timespec(timeout.count());
  siginfo_t info{};
  const int signal = ::sigtimedwait(&signals_, &info, &limit);
  return signal < 0 || signal == SIGCHLD ? std::nullopt : std::optional(info);
}

}  // namespace warren

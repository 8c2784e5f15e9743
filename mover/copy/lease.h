#pragma once

#include <condition_variable>
#include <mutex>

#include "warren/result.h"
#include "warren/units.h"

namespace warren::copying {

// Storage cannot shut out a worker that was given up for lost. So a worker starts no change unless
// its leader has answered it lately, and the leader waits longer than that. Safe on any thread.
class Lease {
 public:
  explicit Lease(Instant until) : until_(until) {}

  void extend(Instant until) {
    change([&] { until_ = std::max(until_, until); });
  }
  void revoke() {
    change([&] { revoked_ = true; });
  }

  bool holds() {
    const std::lock_guard lock(mutex_);
    return !revoked_ && is_current();
  }
  // Throws if the lease is revoked.
  void await() {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [this] { return revoked_ || is_current(); });
    require(!revoked_, ECANCELED);
  }

 private:
  bool is_current() const { return std::chrono::steady_clock::now() < until_; }
  void change(const auto& action) {
    const std::lock_guard lock(mutex_);
    action();
    changed_.notify_all();
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  Instant until_;
  bool revoked_ = false;
};

}  // namespace warren::copying

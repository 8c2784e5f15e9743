// Bounded waiting and background work for tests.
#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <future>
#include <string_view>

namespace warren::testing {

using Seconds = std::chrono::seconds;

// How long any one step may take before it counts as hung. Longer in the emulated guest.
Seconds patience();

// Polls until `condition` holds; false if it never did within `limit`.
[[nodiscard]] bool eventually(const std::function<bool()>& condition, Seconds limit = patience());

// Like eventually(), but throws an error that names `what`.
void await(std::string_view what, const std::function<bool()>& condition,
           Seconds limit = patience());

// Runs work(0) ... work(count - 1) on threads that start together, and rethrows their errors.
void in_parallel(int count, const std::function<void(int)>& work);

// Calls `look` over and over on another thread, and once more after stop().
class Observer {
 public:
  explicit Observer(std::function<void()> look);
  Observer(const Observer&) = delete;
  Observer& operator=(const Observer&) = delete;
  ~Observer() { stopping_ = true; }

  // Rethrows the exception that ended the looking, if any.
  void stop();

 private:
  std::atomic<bool> stopping_ = false;
  std::future<void> thread_;
};

}  // namespace warren::testing

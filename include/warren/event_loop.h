#pragma once

#include <initializer_list>
#include <map>
#include <mutex>
#include <unordered_map>
#include <vector>

#include "warren/posix.h"
#include "warren/scheduler.h"
#include "warren/worker_pool.h"

namespace warren {

// The real scheduler: one thread in epoll, with a pool beside it.
class EventLoop final : public Scheduler {
 public:
  EventLoop();

  Instant now() const override;
  void after(Duration delay, Task task) override;
  void soon(Task task) override;
  void offload(Task work, Task done) override;

  // Calls `on_readable` whenever `fd` has input.
  void watch(int fd, Task on_readable);
  void unwatch(int fd);
  // Call this before any thread starts, because threads inherit the signal mask.
  void on_signals(std::initializer_list<int> signals, std::function<void(int)> handler);
  // The one method that other threads may call.
  void post(Task task);
  // Looks for input for a moment without sleeping, when more is about to come: waking a sleeping
  // core costs more than handling a small request. It does so less often while that does not pay,
  // as when whoever should send the input is waiting for this very core.
  void stay_awake();

  void run();
  void run_until(const std::function<bool()>& condition);
  void stop() { stopped_ = true; }

 private:
  void turn();
  void run_due_timers();
  void run_posted();
  void arm_timer();

  Fd epoll_;
  Fd timer_;
  Fd wakeup_;
  Fd signals_;
  std::unordered_map<int, std::shared_ptr<Task>> watchers_;
  std::multimap<Instant, Task> timers_;
  Instant armed_for_ = Instant::max();
  Instant awake_until_;
  unsigned wakeful_interval_ = 1;
  unsigned calls_to_skip_ = 0;
  std::vector<Task> soon_;
  bool stopped_ = false;
  std::mutex posted_mutex_;
  std::vector<Task> posted_;
  WorkerPool workers_;
};

}  // namespace warren

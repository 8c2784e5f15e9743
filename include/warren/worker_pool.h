#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>
#include <vector>

#include "warren/scheduler.h"

namespace warren {

// Threads for calls that block. They start on demand, up to a limit.
class WorkerPool {
 public:
  explicit WorkerPool(size_t max_threads) : max_threads_(max_threads) {}
  // Waits for the tasks that have begun, and drops the rest.
  ~WorkerPool();

  void submit(Task task);

 private:
  // The last thread to fall idle is the first to wake, because its cache is warm.
  struct Sleeper {
    std::condition_variable wake;
    bool called = false;
  };
  void work();

  const size_t max_threads_;
  std::mutex mutex_;
  std::deque<Task> queue_;
  std::vector<Sleeper*> idle_;
  std::vector<std::thread> threads_;
  bool stopping_ = false;
};

}  // namespace warren

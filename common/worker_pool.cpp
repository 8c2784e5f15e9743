#include "warren/worker_pool.h"

namespace warren {

WorkerPool::~WorkerPool() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
    for (Sleeper* sleeper : idle_) sleeper->wake.notify_one();
  }
  for (std::thread& thread : threads_) thread.join();
}

void WorkerPool::submit(Task task) {
  const std::lock_guard lock(mutex_);
  queue_.push_back(std::move(task));
  if (!idle_.empty()) {
    idle_.back()->called = true;
    idle_.back()->wake.notify_one();
    idle_.pop_back();
  } else if (threads_.size() < max_threads_) {
    threads_.emplace_back([this] { work(); });
  }
}

void WorkerPool::work() {
  Sleeper self;
  std::unique_lock lock(mutex_);
  while (!stopping_) {
    if (queue_.empty()) {
      self.called = false;
      idle_.push_back(&self);
      self.wake.wait(lock, [&] { return self.called || stopping_; });
      continue;
    }
    Task task = std::move(queue_.front());
    queue_.pop_front();
    lock.unlock();
    task();
    task = nullptr;
    lock.lock();
  }
}

}  // namespace warren

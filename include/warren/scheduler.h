#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "warren/result.h"
#include "warren/units.h"

namespace warren {

using Task = std::function<void()>;

template <class T>
using Callback = std::function<void(Result<T>)>;

// For a caller that cares only whether it worked.
inline auto without_value(Callback<void> done) {
  return [done = std::move(done)](const auto& result) { result ? done({}) : done(result.error()); };
}

// Time and threads, as protocol logic sees them. All logic of a process runs on the scheduler's
// one thread, so it needs no locks.
class Scheduler {
 public:
  virtual ~Scheduler() = default;

  virtual Instant now() const = 0;
  virtual void after(Duration delay, Task task) = 0;
  // Runs `task` once the events that are ready now have been handled, which batches their effects.
  virtual void soon(Task task) = 0;
  // Runs `work`, which may block, on another thread, and then `done` on this one.
  virtual void offload(Task work, Task done) = 0;

  // As `offload`, passing on what `work` returns or throws.
  template <class Work, class Done>
  void in_background(Work work, Done done) {
    auto result = std::make_shared<std::optional<Result<std::invoke_result_t<Work>>>>();
    offload([result, work = std::move(work)]() mutable { result->emplace(attempt(work)); },
            [result, done = std::move(done)]() mutable { done(std::move(**result)); });
  }
};

// A task that many events may ask for, and that runs once for them all.
class Alarm {
 public:
  Alarm(Scheduler& scheduler, Task task) : scheduler_(scheduler), task_(std::move(task)) {}
  Alarm(const Alarm&) = delete;
  Alarm& operator=(const Alarm&) = delete;

  void ring_soon() {
    if (std::exchange(ringing_, true)) return;
    scheduler_.soon([this] {
      ringing_ = false;
      task_();
    });
  }

  // Rings after `delay`, unless it is already set to ring sooner.
  void ring_within(Duration delay) {
    const Instant due = scheduler_.now() + delay;
    if (due >= due_) return;
    due_ = due;
    scheduler_.after(delay, [this, due] {
      if (due != due_) return;
      due_ = Instant::max();
      task_();
    });
  }

  bool is_set() const { return due_ != Instant::max(); }

 private:
  Scheduler& scheduler_;
  Task task_;
  bool ringing_ = false;
  Instant due_ = Instant::max();
};

// Calls `done` once all parts of some work have ended, with the first error among them.
class Join {
 public:
  explicit Join(Callback<void> done) : state_(std::make_shared<State>(std::move(done))) {}

  void operator()(const Result<void>& result) const {
    if (!result && state_->result) state_->result = result;
    if (--state_->parts == 0) state_->done(state_->result);
  }
  // A callback for one more part of the work. Call the join itself when all parts have begun.
  Callback<void> part() const {
    ++state_->parts;
    return *this;
  }

 private:
  struct State {
    explicit State(Callback<void> callback) : done(std::move(callback)) {}
    Callback<void> done;
    Result<void> result;
    size_t parts = 1;
  };
  std::shared_ptr<State> state_;
};

}  // namespace warren

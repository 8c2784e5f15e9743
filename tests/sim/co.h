#pragma once

#include <coroutine>
#include <list>

#include "world.h"

// Simulated applications are coroutines, so that they read like the programs they stand for.
namespace warren::sim {

template <class T>
struct Returned {
  void return_value(T returned) { value.emplace(std::move(returned)); }
  T take() { return std::move(*value); }
  std::optional<T> value;
};

template <>
struct Returned<void> {
  void return_void() {}
  void take() {}
};

// Starts when it is awaited. An exception leaves through the world's step, and ends the run.
template <class T = void>
class [[nodiscard]] Co {
 public:
  struct promise_type : Returned<T> {  // NOLINT(readability-identifier-naming)
    struct ResumeCaller : std::suspend_always {
      std::coroutine_handle<> await_suspend(std::coroutine_handle<promise_type> self) noexcept {
        return self.promise().caller;
      }
    };
    Co get_return_object() { return Co(std::coroutine_handle<promise_type>::from_promise(*this)); }
    std::suspend_always initial_suspend() { return {}; }
    ResumeCaller final_suspend() noexcept { return {}; }
    void unhandled_exception() { throw; }
    std::coroutine_handle<> caller = std::noop_coroutine();
  };

  Co(Co&& other) noexcept : handle_(std::exchange(other.handle_, nullptr)) {}
  ~Co() {
    if (handle_) handle_.destroy();
  }

  void start() { handle_.resume(); }

  bool await_ready() const { return false; }
  std::coroutine_handle<> await_suspend(std::coroutine_handle<> caller) {
    handle_.promise().caller = caller;
    return handle_;
  }
  T await_resume() { return handle_.promise().take(); }

 private:
  explicit Co(std::coroutine_handle<promise_type> handle) : handle_(handle) {}

  std::coroutine_handle<promise_type> handle_;
};

// Hands `start` a task that resumes the coroutine. It must run in a step of its own.
template <class Start>
struct Suspend : std::suspend_always {
  explicit Suspend(Start function) : start(function) {}
  void await_suspend(std::coroutine_handle<> waiting) { start(Task(waiting)); }
  Start start;
};

inline Co<> sleep(World& world, Duration length) {
  co_await Suspend([&](Task resume) { world.after(length, std::move(resume)); });
}

// Coroutines that wait for something to change.
class Waiters {
 public:
  explicit Waiters(World& world) : world_(world) {}

  Co<> wait() {
    co_await Suspend([&](Task resume) { waiting_.push_back(std::move(resume)); });
  }
  void wake() {
    for (Task& resume : std::exchange(waiting_, {})) world_.after(0s, std::move(resume));
  }

 private:
  World& world_;
  std::vector<Task> waiting_;
};

// Coroutines that run side by side.
class Group {
 public:
  explicit Group(World& world) : world_(world), finished_(world) {}

  void spawn(Co<> member) {
    ++running_;
    world_.after(0s,
                 [&started = members_.emplace_back(run(std::move(member)))] { started.start(); });
  }
  bool is_done() const { return running_ == 0; }
  Co<> join() {
    while (!is_done()) co_await finished_.wait();
  }

 private:
  Co<> run(Co<> member) {
    co_await member;
    --running_;
    finished_.wake();
  }

  World& world_;
  Waiters finished_;
  std::list<Co<>> members_;
  size_t running_ = 0;
};

}  // namespace warren::sim

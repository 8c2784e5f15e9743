#include "warren/event_loop.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/signalfd.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include <array>
#include <csignal>

namespace warren {
namespace {

// Enough to hide the latency of a network filesystem behind parallel calls.
constexpr size_t kMaxWorkers = 64;
constexpr Duration kAwake = 60us;
constexpr unsigned kLongestInterval = 127;

void reset_counter(const Fd& fd) {
  eventfd_t count = 0;
  ::eventfd_read(fd.get(), &count);
}

}  // namespace

EventLoop::EventLoop()
    : epoll_(check(::epoll_create1(EPOLL_CLOEXEC), "epoll_create1")),
      timer_(check(::timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC), "timerfd")),
      wakeup_(check(::eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC), "eventfd")),
      workers_(kMaxWorkers) {
  watch(timer_.get(), [this] { run_due_timers(); });
  watch(wakeup_.get(), [this] { run_posted(); });
}

Instant EventLoop::now() const { return std::chrono::steady_clock::now(); }

void EventLoop::after(Duration delay, Task task) {
  timers_.emplace(now() + delay, std::move(task));
}

void EventLoop::soon(Task task) { soon_.push_back(std::move(task)); }

void EventLoop::offload(Task work, Task done) {
  workers_.submit([this, work = std::move(work), done = std::move(done)]() mutable {
    work();
    // What the work captured belongs to the loop's thread, so it is destroyed there.
    post([work = std::move(work), done = std::move(done)]() mutable {
      work = nullptr;
      done();
    });
  });
}

void EventLoop::watch(int fd, Task on_readable) {
  epoll_event event{.events = EPOLLIN, .data = {.fd = fd}};
  check(::epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, fd, &event), "epoll_ctl");
  watchers_[fd] = std::make_shared<Task>(std::move(on_readable));
}

void EventLoop::unwatch(int fd) {
  if (watchers_.erase(fd) != 0) ::epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, fd, nullptr);
}

void EventLoop::on_signals(std::initializer_list<int> signals, std::function<void(int)> handler) {
  const sigset_t set = block_signals(signals);
  signals_ = Fd(check(::signalfd(-1, &set, SFD_NONBLOCK | SFD_CLOEXEC), "signalfd"));
  watch(signals_.get(), [this, handler = std::move(handler)] {
    signalfd_siginfo info{};
    while (::read(signals_.get(), &info, sizeof info) > 0)
      handler(static_cast<int>(info.ssi_signo));
  });
}

void EventLoop::post(Task task) {
  bool first = false;
  {
    const std::lock_guard lock(posted_mutex_);
    first = posted_.empty();
    posted_.push_back(std::move(task));
  }
  if (first) ::eventfd_write(wakeup_.get(), 1);
}

void EventLoop::stay_awake() {
  if (calls_to_skip_ > 0) {
    --calls_to_skip_;
    return;
  }
  awake_until_ = now() + kAwake;
}

void EventLoop::run() {
  run_until([this] { return stopped_; });
  stopped_ = false;
}

void EventLoop::run_until(const std::function<bool()>& condition) {
  while (!condition()) turn();
}

void EventLoop::turn() {
  arm_timer();
  const bool awake = awake_until_ != Instant{};
  std::array<epoll_event, 32> events;  // NOLINT(*-member-init): the kernel fills it.
  const int count =
      ::epoll_wait(epoll_.get(), events.data(), events.size(), awake || !soon_.empty() ? 0 : -1);
  if (awake && (count > 0 || now() > awake_until_)) {
    awake_until_ = {};
    wakeful_interval_ = count > 0 ? wakeful_interval_ * 3 / 4
                                  : std::min(wakeful_interval_ * 2 + 1, kLongestInterval);
    calls_to_skip_ = count > 0 ? 0 : wakeful_interval_;
  }
  for (int i = 0; i < count; ++i) {
    const auto watcher = watchers_.find(events.at(i).data.fd);
    if (watcher == watchers_.end()) continue;
    const std::shared_ptr<Task> handler = watcher->second;  // It may unwatch itself.
    (*handler)();
  }
  for (const Task& task : std::exchange(soon_, {})) task();
}

void EventLoop::arm_timer() {
  if (timers_.empty() || timers_.begin()->first >= armed_for_) return;
  armed_for_ = timers_.begin()->first;
  const itimerspec due{.it_value = to_timespec(armed_for_.time_since_epoch().count())};
  check(::timerfd_settime(timer_.get(), TFD_TIMER_ABSTIME, &due, nullptr), "timerfd_settime");
}

void EventLoop::run_due_timers() {
  reset_counter(timer_);
  armed_for_ = Instant::max();
  const Instant time = now();
  while (!timers_.empty() && timers_.begin()->first <= time) {
    timers_.extract(timers_.begin()).mapped()();
  }
}

void EventLoop::run_posted() {
  reset_counter(wakeup_);
  std::vector<Task> tasks;
  {
    const std::lock_guard lock(posted_mutex_);
    tasks.swap(posted_);
  }
  for (Task& task : tasks) std::exchange(task, nullptr)();
}

}  // namespace warren

#pragma once

#include <fmt/format.h>
#include <google/protobuf/message_lite.h>

#include <deque>
#include <map>

#include "plan.h"
#include "warren/scheduler.h"

namespace warren::sim {

// A broken promise. It is no Failure, so the product cannot catch it.
struct Violation : std::runtime_error {
  using std::runtime_error::runtime_error;
};

template <class... Args>
void expect(bool holds, fmt::format_string<Args...> complaint, Args&&... args) {
  if (!holds) throw Violation(fmt::format(complaint, std::forward<Args>(args)...));
}

// A machine, with a monotonic clock of its own.
struct Host {
  std::string name;
  Duration clock_offset;
  int64_t drift_ppm = 0;
  Duration cut_off_until{};  // From all other hosts.
};

class World;

// One life of one program. Nothing that it has scheduled runs once it is dead.
class Process final : public Scheduler {
 public:
  Process(World& world, Host& host) : world_(world), host_(host) {}

  Instant now() const override;
  void after(Duration delay, Task task) override;
  void soon(Task task) override;
  void offload(Task work, Task done) override;

  Host& host() const { return host_; }
  bool is_alive() const { return alive_; }
  void kill() { alive_ = false; }
  void pause(Duration length);
  Duration paused_until() const { return paused_until_; }

 private:
  World& world_;
  Host& host_;
  bool alive_ = true;
  Duration paused_until_{};
};

// True time, all that is going to happen in it, and the one source of chance.
class World {
 public:
  World(uint64_t seed, PlantedBug bug, bool tracing);

  Random random;
  Plan plan;
  bool had_power_cut = false;  // No application goes on after one.
  // The job then resumes from an earlier moment, and yet its stages hold later writes.
  bool lost_journal_tail = false;
  bool calm = false;  // No more faults.

  Duration now() const { return now_; }
  uint64_t steps() const { return steps_; }
  Host& add_host(std::string name);
  Process& start_process(Host& host) { return processes_.emplace_back(*this, host); }

  void after(Duration delay, Task task, const Process* owner = nullptr);
  // Runs after each step.
  void watch(Task check) { watchers_.push_back(std::move(check)); }
  // These may be called from within a step, for work that takes time on another thread.
  void run_until(const std::function<bool()>& condition);
  void run_for(Duration length);
  void drop_events() { events_.clear(); }

  Duration disk_delay();

  bool is_tracing() const { return tracing_; }
  template <class... Args>
  void trace(fmt::format_string<Args...> text, Args&&... args) const {
    if (tracing_) print(fmt::format(text, std::forward<Args>(args)...));
  }
  // In hexadecimal, for `xxd -r -p | protoc --decode`.
  void trace_message(std::string_view label, const google::protobuf::MessageLite& message) const;

 private:
  struct Event {
    Task task;
    const Process* owner;
  };

  void step();
  void print(std::string_view line) const;

  bool tracing_;
  Duration now_{};
  uint64_t steps_ = 0;
  std::deque<Host> hosts_;
  std::deque<Process> processes_;
  std::multimap<Duration, Event> events_;
  std::vector<Task> watchers_;
};

}  // namespace warren::sim

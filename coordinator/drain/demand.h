#pragma once

#include <map>

#include "coordinator/sessions.h"

namespace warren {

// Global is reported as hung when a call has waited for this long.
constexpr Duration kSlowGlobal = 10s;
// The background drain gives way to a burst that it would slow down, but no longer than this.
constexpr Duration kLongestYield = 5s;

// Who waits for the drain, how urgently, and what keeps them waiting.
class Demand {
 public:
  enum class Urgency {
    overrides_pause,
    overrides_rate,
  };

  // `on_change` is called when the drain has reason to look again at what it put off.
  Demand(const State& state, Sessions& sessions, Task on_change);

  // Calls back once the log so far is published, or when an attempt that it depends on fails.
  void await_log(Urgency urgency, Callback<void> done);
  void set_stage_full(NodeId node, bool full);
  // The job is out of time: no pause and no rate limit, until someone pauses it anew.
  void set_hurrying(bool hurrying);
  // Background draining waits, as in a pause.
  void set_yielding(bool yielding);
  // Answers those whose steps are published.
  void release_waiters();

  bool is_flowing() const { return !(state_.job().paused() || yielding_) || is_pressed(); }
  bool is_pressed() const { return hurrying_ || !full_stages_.empty(); }
  bool is_wanted(StepId step) const { return step <= wanted_through_; }
  bool is_unmetered(StepId step) const { return hurrying_ || step <= unmetered_through_; }
  bool has_waiters() const { return !waiters_.empty() || !full_stages_.empty(); }
  const absl::btree_set<NodeId>& full_stages() const { return full_stages_; }
  // Grows with each new waiter, who deserves a fresh attempt at whatever failed.
  uint64_t generation() const { return generation_; }

  // An attempt failed that began in `generation`, and `step` cannot be published without it.
  // `subject` is any name for the problem, to clear it by.
  void report(const std::string& subject, const Error& error, StepId step, uint64_t generation);
  // A problem that fails nobody.
  void note(const std::string& subject, const std::string& message);
  void clear(const std::string& subject);
  const std::map<std::string, std::string>& problems() const { return problems_; }

 private:
  struct Waiter {
    uint64_t generation;
    Callback<void> done;
  };

  const State& state_;
  Sessions& sessions_;
  Task on_change_;
  std::multimap<StepId, Waiter> waiters_;
  StepId wanted_through_{};
  StepId unmetered_through_{};
  absl::btree_set<NodeId> full_stages_;
  bool hurrying_ = false;
  bool yielding_ = false;
  uint64_t generation_ = 0;
  std::map<std::string, std::string> problems_;
};

}  // namespace warren

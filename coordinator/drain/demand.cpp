#include "demand.h"

#include <spdlog/spdlog.h>

namespace warren {

Demand::Demand(const State& state, Sessions& sessions, Task on_change)
    : state_(state), sessions_(sessions), on_change_(std::move(on_change)) {}

void Demand::await_log(Urgency urgency, Callback<void> done) {
  const StepId last = state_.last_step();
  if (state_.has_published(last)) return done({});
  wanted_through_ = last;
  if (urgency == Urgency::overrides_rate) unmetered_through_ = last;
  waiters_.emplace(last, Waiter{++generation_, std::move(done)});
  on_change_();
}

void Demand::set_stage_full(NodeId node, bool full) {
  if (full ? full_stages_.insert(node).second : full_stages_.erase(node) != 0) on_change_();
}

void Demand::set_hurrying(bool hurrying) {
  hurrying_ = hurrying;
  ++generation_;
  on_change_();
}

void Demand::set_yielding(bool yielding) {
  if (std::exchange(yielding_, yielding) != yielding) on_change_();
}

void Demand::release_waiters() {
  while (!waiters_.empty() && state_.has_published(waiters_.begin()->first)) {
    waiters_.extract(waiters_.begin()).mapped().done({});
  }
}

void Demand::report(const std::string& subject, const Error& error, StepId step,
                    uint64_t generation) {
  note(subject, error.message);
  for (const NodeId node : full_stages_)
    *sessions_.orders(node).mutable_drain_error() = encode(error);
  std::vector<Waiter> failed;
  for (auto it = waiters_.lower_bound(step); it != waiters_.end();) {
    if (it->second.generation > generation) {
      ++it;
    } else {
      failed.push_back(std::move(waiters_.extract(it++).mapped()));
    }
  }
  for (const Waiter& waiter : failed) waiter.done(error);
}

void Demand::note(const std::string& subject, const std::string& message) {
  if (std::exchange(problems_[subject], message) != message) spdlog::warn("{}", message);
}

void Demand::clear(const std::string& subject) { problems_.erase(subject); }

}  // namespace warren

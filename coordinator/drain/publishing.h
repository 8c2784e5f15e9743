#pragma once

#include "coordinator/requests/facts.h"
#include "drainer.h"

namespace warren {

// Applies the log to global, in order, in batches. A batch starts once the journal that explains it
// is durable on global, so that recovery can always tell how far it got.
class Publishing {
 public:
  Publishing(Scheduler& scheduler, Ledger& ledger, Global& global, Facts& facts, Demand& demand,
             Commits& commits, Drainer& drainer, Task wake);

  void advance();
  void on_demand() { resume_at_ = {}; }
  bool is_idle() const { return !busy_ && garbage_.empty(); }
  Duration time_per_step() const { return recent_time_ / std::max<int64_t>(recent_steps_, 1); }

 private:
  Batch next_batch();
  bool is_ready(const pb::Step& step) const;
  void finish(const Batch& batch, const BatchResult& result, uint64_t generation);

  Scheduler& scheduler_;
  Ledger& ledger_;
  const State& state_;
  Global& global_;
  Facts& facts_;
  Demand& demand_;
  Commits& commits_;
  Drainer& drainer_;
  Task wake_;
  Alarm alarm_;
  StepId uncertain_through_;
  bool busy_ = false;
  Instant resume_at_;
  Instant started_at_;
  Duration recent_time_{};
  int64_t recent_steps_ = 0;
  std::vector<std::string> garbage_;
};

}  // namespace warren

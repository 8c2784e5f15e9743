#pragma once

#include "drainer.h"
#include "facts.h"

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
  std::vector<std::string> garbage_;
};

}  // namespace warren

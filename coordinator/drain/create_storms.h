#pragma once

#include "demand.h"

namespace warren {

// Draining a small file costs the coordinator, the node and global's directory as much as making
// it. So the drain gives way to a storm of creates, for as long as a local filesystem would keep
// them in memory.
class CreateStorms {
 public:
  CreateStorms(Scheduler& scheduler, const Ledger& ledger, Demand& demand);

  void on_create();

 private:
  void check();

  Scheduler& scheduler_;
  const Ledger& ledger_;
  const State& state_;
  Demand& demand_;
  Instant began_;
  Instant latest_;
  uint64_t creates_ = 0;
  Alarm alarm_;
};

}  // namespace warren

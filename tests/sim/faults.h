#pragma once

#include "coordinator_host.h"
#include "node_host.h"

namespace warren::sim {

// Injects the plan's faults. It counts steps, not time, so that they strike while work goes on.
class Faults {
 public:
  Faults(World& world, Storage& storage, CoordinatorHost& coordinator,
         std::vector<NodeHost*> nodes);

  // Injects no more, and waits for those under way to end.
  void stop();

 private:
  void inject(Fault fault);
  void cut_power();

  World& world_;
  Storage& storage_;
  CoordinatorHost& coordinator_;
  std::vector<NodeHost*> nodes_;
  size_t left_;
  uint64_t next_step_;
  Duration over_at_{};
};

}  // namespace warren::sim

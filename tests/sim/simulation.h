#pragma once

#include "plan.h"

namespace warren::sim {

struct Outcome {
  std::string violation;  // Empty if every promise was kept.
  uint64_t steps = 0;
  uint64_t digest = 0;  // Differs between runs that differ at all.
};

// Runs one job from its start to its end. All that happens follows from the seed.
Outcome simulate(uint64_t seed, PlantedBug bug = PlantedBug::none, bool tracing = false);

}  // namespace warren::sim

#pragma once

#include <functional>

#include "coordinator/state/state.h"
#include "warren/nodemaps.h"

namespace warren {

// Decides whether a node may join, and what it is then held to.
struct Admission {
  const Nodemaps* nodemaps = nullptr;  // Without them, a node has only the limits that it asks for.
  // The address of the greeting that is being handled.
  std::function<std::string()> sender;

  // The node's profile, with its origin and limits. Throws to refuse it.
  pb::Profile vet(const State& state, const pb::Profile& claimed) const;
};

// What the node's nodemap said when it joined.
const pb::Rules& rules_of(const pb::Profile& profile);

// Some node of the job, past or present, is allowed something that these rules do not allow.
bool is_outranked(const State& state, const pb::Rules& rules);

}  // namespace warren

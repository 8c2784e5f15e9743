#pragma once

#include "coordinator/context.h"
#include "coordinator/drain/grants.h"

namespace warren {

// Adds to a node's status how its drain is going, and what holds it up.
void add_drain_figures(const Context& job, const Grants& grants, NodeId id, pb::NodeStatus& status);

}  // namespace warren

#pragma once

#include "coordinator/state/state.h"
#include "warren/recovery.h"

namespace warren {

// See JobRemains::unpublished_files.
std::vector<JobRemains::File> find_unpublished(const State& state);

}  // namespace warren

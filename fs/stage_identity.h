#pragma once

#include "types.pb.h"
#include "warren/posix.h"

namespace warren {

// A stage's identity is a random number, and a count of the processes that have served it. By
// these the coordinator tells a node that restarts from another of the same name.

bool has_stage_identity(const Path& stage);

// Counts one more process, durably. Returns a profile with `stage` and `incarnation` set.
pb::Profile next_stage_identity(const Path& stage);

}  // namespace warren

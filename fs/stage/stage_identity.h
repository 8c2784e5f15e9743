#pragma once

#include "types.pb.h"
#include "warren/posix.h"

namespace warren {

// A stage's identity is a random number, and a count of the processes that have served it. By
// these the coordinator tells a node that restarts from another of the same name. It also names
// the host, which marks the stage for any other host that can see it.
//
// The profiles here have only `stage`, `incarnation` and `host`.

bool has_stage_identity(const Path& stage);
pb::Profile read_stage_identity(const Path& stage);
void write_stage_identity(const Path& stage, const pb::Profile& profile);

// Counts one more process, durably.
pb::Profile next_stage_identity(const Path& stage);

// The name of another host that keeps a stage of the same job beside this one, or nothing.
std::string host_sharing(const Path& stage);

}  // namespace warren

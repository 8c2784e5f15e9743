#pragma once

#include "state.h"
#include "warren/global_dir.h"

namespace warren {

// Where a reader finds the file's bytes in `range`, or in as much of its start as a small message
// can describe.
pb::Layout layout_of(const State& state, const JobPaths& paths, FileId file, Range range);

}  // namespace warren

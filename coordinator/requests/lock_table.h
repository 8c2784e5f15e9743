#pragma once

#include <vector>

#include "types.pb.h"

namespace warren {

// The locks on one file. A flock(2) lock is a lock on the whole range, in a space of its own.

bool same_owner(const pb::Lock& a, const pb::Lock& b);

// A lock of another owner that keeps `wanted` from being set, or null.
const pb::Lock* find_conflict(const std::vector<pb::Lock>& locks, const pb::Lock& wanted);

// Replaces what the owner holds in the lock's range, splitting and joining as fcntl(2) does.
void set_lock(std::vector<pb::Lock>& locks, pb::Lock lock);

}  // namespace warren

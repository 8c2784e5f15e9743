#include "lock_table.h"

#include <algorithm>

namespace warren {

bool same_owner(const pb::Lock& a, const pb::Lock& b) {
  return a.flock() == b.flock() && a.node() == b.node() && a.owner() == b.owner();
}

const pb::Lock* find_conflict(const std::vector<pb::Lock>& locks, const pb::Lock& wanted) {
  if (wanted.kind() == pb::Lock::NONE) return nullptr;
  const auto found = std::find_if(locks.begin(), locks.end(), [&](const pb::Lock& held) {
    return held.flock() == wanted.flock() && !same_owner(held, wanted) &&
           held.begin() < wanted.end() && wanted.begin() < held.end() &&
           (held.kind() == pb::Lock::EXCLUSIVE || wanted.kind() == pb::Lock::EXCLUSIVE);
  });
  return found == locks.end() ? nullptr : &*found;
}

void set_lock(std::vector<pb::Lock>& locks, pb::Lock lock) {
  const auto touched = std::stable_partition(locks.begin(), locks.end(), [&](const pb::Lock& held) {
    return !same_owner(held, lock) || held.end() < lock.begin() || lock.end() < held.begin();
  });
  const std::vector<pb::Lock> neighbours(touched, locks.end());
  locks.erase(touched, locks.end());
  for (const pb::Lock& held : neighbours) {
    if (held.kind() == lock.kind()) {
      lock.set_begin(std::min(lock.begin(), held.begin()));
      lock.set_end(std::max(lock.end(), held.end()));
      continue;
    }
    if (held.begin() < lock.begin()) {
      locks.emplace_back(held).set_end(std::min(held.end(), lock.begin()));
    }
    if (held.end() > lock.end()) {
      locks.emplace_back(held).set_begin(std::max(held.begin(), lock.end()));
    }
  }
  if (lock.kind() != pb::Lock::NONE) locks.push_back(lock);
}

}  // namespace warren

#pragma once

#include "coordinator/context.h"

namespace warren {

// File locks across the job. They need carry no data: every read recalls what it must see.
class LockRequests {
 public:
  explicit LockRequests(Context& context) : job_(context) {}

  void lock(const CallPtr& call, const pb::SetLock& request);
  // What closing any descriptor does to its process's fcntl locks.
  void unlock_all(FileId file, NodeId node, uint64_t owner);
  // A description's own locks go with its release, which FUSE sends only after `close` has
  // returned. So for a moment after any close, they make others wait rather than fail.
  void note_close(const pb::Handle& handle);
  // Locks on the file may have gone.
  void wake_waiters(FileId file);

 private:
  void set(FileId file, const pb::Lock& lock);
  bool would_deadlock(const pb::Lock& wanted, const pb::Lock* blocker) const;

  Context& job_;
  std::map<FileId, std::vector<CallPtr>> waiters_;
  absl::flat_hash_map<std::pair<uint32_t, uint64_t>, Instant> closing_until_;
  // By the node and the owner that wait.
  absl::flat_hash_map<std::pair<uint32_t, uint64_t>, CallPtr> waiting_for_;
};

}  // namespace warren

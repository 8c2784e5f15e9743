#include "lock_requests.h"

#include "lock_table.h"

namespace warren {
namespace {

constexpr Duration kReleaseDelay = 200ms;

pb::Lock wanted_by(const Call& call) {
  pb::Lock lock = call.request.lock().lock();
  lock.set_node(raw(call.node));
  return lock;
}

}  // namespace

void LockRequests::set(FileId file, const pb::Lock& lock) {
  const auto& held = job_.state.locks(file);
  const bool holds_any = std::any_of(
      held.begin(), held.end(), [&](const pb::Lock& other) { return same_owner(lock, other); });
  if (!holds_any && lock.kind() == pb::Lock::NONE) return;
  job_.ledger.record_with([&](pb::Event& event) {
    event.mutable_locked()->set_file(raw(file));
    *event.mutable_locked()->mutable_lock() = lock;
  });
  if (holds_any) wake_waiters(file);
}

void LockRequests::lock(const CallPtr& call, const pb::SetLock& request) {
  const FileId file{request.file()};
  const pb::Lock wanted = wanted_by(*call);
  const pb::Handle* handle =
      lookup(job_.state.member(call->node).handles, HandleId{wanted.handle()});
  require(handle != nullptr && handle->file() == raw(file), EBADF);
  require(wanted.begin() < wanted.end(), EINVAL);
  const pb::Lock* blocker = find_conflict(job_.state.locks(file), wanted);
  if (blocker != nullptr && !request.wait() && !call->waited &&
      closing_until_.contains({blocker->node(), blocker->handle()})) {
    waiters_[file].push_back(call);
    return job_.scheduler.after(kReleaseDelay, [this, call] {
      call->waited = true;
      job_.sessions.retry(call);
    });
  }
  if (request.test_only()) {
    pb::Reply reply;
    if (blocker != nullptr) *reply.mutable_conflict() = *blocker;
    // A process id means nothing on another node.
    if (blocker != nullptr && blocker->node() != wanted.node())
      reply.mutable_conflict()->set_pid(0);
    return job_.sessions.answer(call, std::move(reply));
  }
  if (blocker == nullptr) {
    set(file, wanted);
    return job_.sessions.answer(call);
  }
  if (wanted.flock()) {
    // flock(2) converts a lock by dropping it first.
    pb::Lock none = wanted;
    none.set_kind(pb::Lock::NONE);
    set(file, none);
  }
  require(request.wait(), EAGAIN);
  if (!wanted.flock()) {
    require(!would_deadlock(wanted, blocker), EDEADLK);
    waiting_for_[{wanted.node(), wanted.owner()}] = call;
  }
  waiters_[file].push_back(call);
}

bool LockRequests::would_deadlock(const pb::Lock& wanted, const pb::Lock* blocker) const {
  constexpr int kLongestCycle = 10;  // As in Linux.
  for (int hops = 0; blocker != nullptr && hops < kLongestCycle; ++hops) {
    if (same_owner(*blocker, wanted)) return true;
    const CallPtr* waiting = lookup(waiting_for_, std::pair{blocker->node(), blocker->owner()});
    if (waiting == nullptr || (*waiting)->answered) return false;
    const FileId file{(*waiting)->request.lock().file()};
    blocker = find_conflict(job_.state.locks(file), wanted_by(**waiting));
  }
  return false;
}

void LockRequests::unlock_all(FileId file, NodeId node, uint64_t owner) {
  pb::Lock none;
  none.set_node(raw(node));
  none.set_owner(owner);
  none.set_end(UINT64_MAX);
  set(file, none);
}

void LockRequests::note_close(const pb::Handle& handle) {
  if (job_.state.locks(FileId{handle.file()}).empty()) return;
  const std::pair key{handle.node(), handle.id()};
  closing_until_[key] = job_.scheduler.now() + kReleaseDelay;
  job_.scheduler.after(kReleaseDelay, [this, key] {
    const Instant* until = lookup(closing_until_, key);
    if (until != nullptr && *until <= job_.scheduler.now()) closing_until_.erase(key);
  });
}

void LockRequests::wake_waiters(FileId file) {
  auto waiters = waiters_.extract(file);
  if (waiters.empty()) return;
  job_.scheduler.soon([this, calls = std::move(waiters.mapped())] {
    for (const CallPtr& call : calls) {
      const pb::Lock wanted = wanted_by(*call);
      waiting_for_.erase({wanted.node(), wanted.owner()});
      job_.sessions.retry(call);
    }
  });
}

}  // namespace warren

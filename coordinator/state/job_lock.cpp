#include "job_lock.h"

#include <fcntl.h>
#include <spdlog/spdlog.h>
#include <sys/file.h>

#include <thread>

#include "warren/protocol.h"
#include "warren/recovery.h"

namespace warren {
namespace {

// One renewal may fail, because someone is looking at the lock just then.
constexpr int kRenewalsToBeSure = 2;

}  // namespace

JobLock::JobLock(Scheduler& scheduler, const GlobalDir& global, const JobPaths& paths)
    : scheduler_(scheduler), alarm_(scheduler, [this] { renew(); }) {
  auto lock = attempt([&] { return try_lock(global.locate(paths.lock()).path); });
  // Lustre mounted without `flock` has no locks. The lock on the local state then has to do.
  if (!lock && (lock.error().errnum == ENOSYS || lock.error().errnum == ENOLCK)) return;
  file_ = std::make_shared<Fd>(std::move(lock).or_throw());
  if (!*file_) fail(EBUSY, "this job already has a coordinator; stop it, or choose another --job");
  if (global.is_nfs()) alarm_.ring_within(kHeartbeat);
}

void JobLock::renew() {
  if (!file_) return;
  const auto lock = [file = file_] { check(::flock(file->get(), LOCK_EX | LOCK_NB), "flock"); };
  scheduler_.in_background(lock, [this](const Result<void>& result) {
    refusals_ = result ? 0 : refusals_ + 1;
    if (refusals_ == kRenewalsToBeSure) {
      spdlog::warn(
          "cannot renew the job's lock on global ({}); make sure that no other "
          "coordinator and no `warren recover` runs for this job",
          result.error().message);
    }
    alarm_.ring_within(kHeartbeat);
  });
}

bool RunningJobs::is_locked(const std::string& job) const {
  const Fd lock(::open(global_.locate(JobPaths(job).lock()).c_str(), O_RDWR | O_CLOEXEC));
  return lock && ::flock(lock.get(), LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK;
}

bool RunningJobs::contains(const std::string& job) {
  if (is_locked(job)) return true;
  if (!global_.is_nfs() || std::exchange(has_waited_, true)) return false;
  std::this_thread::sleep_for(kRenewalsToBeSure * kHeartbeat + 1s);
  return is_locked(job);
}

}  // namespace warren

#pragma once

#include "warren/global_dir.h"
#include "warren/scheduler.h"

namespace warren {

// The coordinator's lock on global, which shows other hosts that the job runs. An NFS client is
// not told when the server forgets a lock, so there it is taken anew at each heartbeat.
class JobLock {
 public:
  // Throws if the job has a coordinator.
  JobLock(Scheduler& scheduler, const GlobalDir& global, const JobPaths& paths);

  // Another thread has the file open just now.
  bool is_busy() const { return file_.use_count() > 1; }
  void release() { file_.reset(); }

 private:
  void renew();

  Scheduler& scheduler_;
  std::shared_ptr<Fd> file_;
  int refusals_ = 0;
  Alarm alarm_;
};

}  // namespace warren

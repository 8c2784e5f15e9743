#pragma once

#include "job_lock.h"

namespace warren {

// The job's directory on global, `.warren/JOB`, locked by this coordinator.
class JobDirectory {
 public:
  JobDirectory(Scheduler& scheduler, const GlobalDir& global, const JobPaths& paths);

  Path journal() const { return global_.locate(paths_.journal()).path; }
  void place_marker(uint64_t job_nonce) const;
  bool is_busy() const { return lock_->is_busy(); }
  void remove();

 private:
  void create() const;

  const GlobalDir& global_;
  const JobPaths& paths_;
  std::optional<JobLock> lock_;
};

}  // namespace warren

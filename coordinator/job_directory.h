#pragma once

#include "warren/global_dir.h"

namespace warren {

// The job's directory on global, `.warren/JOB`, locked by this coordinator.
class JobDirectory {
 public:
  JobDirectory(const GlobalDir& global, const JobPaths& paths);

  Path journal() const { return global_.locate(paths_.journal()).path; }
  void place_marker(uint64_t job_nonce) const;
  void remove();

 private:
  void create() const;

  const GlobalDir& global_;
  const JobPaths& paths_;
  Fd lock_;
};

}  // namespace warren

#pragma once

#include <functional>

#include "launcher.h"
#include "warren/global_dir.h"
#include "warren/job_key.h"
#include "warren/scheduler.h"

namespace warren {

// How the tasks of one launch find each other, through the job's directory on global.
class Rendezvous {
 public:
  // `keep_waiting` is called between looks, and may throw.
  Rendezvous(const GlobalDir& global, const std::string& job, LaunchedTask task, Task keep_waiting);
  // Through another directory than a job's. `advice` is for a task that waits in vain.
  Rendezvous(const GlobalDir& global, const std::string& dir, std::string advice, LaunchedTask task,
             Task keep_waiting);

  // For the first task, once its coordinator listens.
  void announce(const std::string& endpoint, const JobKey& key) const;
  struct Contact {
    std::string endpoint;
    JobKey key;
  };
  // Passes over what an earlier launch of the job has left.
  Contact find_coordinator() const;

  // What a coordinator that restarts must use again, because the nodes do.
  std::optional<Contact> announced() const;

  // False while the launch is that of a command which this task has run before.
  bool expects_task() const;
  // This task has its mount, so the coordinator will wait for that mount's node.
  void check_in() const;
  void await_all_tasks() const;

 private:
  std::string mark_of(unsigned rank) const;
  bool has_checked_in() const;
  // `condition` may change `what`, which is only used to give up.
  void poll(const std::string& what, const std::function<bool()>& condition) const;

  const GlobalDir& global_;
  std::string dir_;
  std::string advice_;
  LaunchedTask task_;
  Task keep_waiting_;
};

}  // namespace warren

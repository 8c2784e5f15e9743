#pragma once

#include "cli/process/job_processes.h"
#include "directives.h"
#include "warren/global_dir.h"

namespace warren {

// What a `jobdw` gives one host. It is a small job of its own, with a quota, whose global is a
// private directory: the *backing*. Once it has stopped, the backing holds its files.
class Scratch {
 public:
  struct Places {
    Path backing;
    Path stage;
    Path mounts;
  };

  Scratch(ScratchRequest request, Places places);

  // Returns its endpoint.
  std::string start_coordinator(const std::string& listen, const Path& key);
  // A shared scratch needs only one node, which stands for them all.
  void start_nodes(const std::string& endpoint, const Path& key, const Words& names);
  // Restarts whatever has been killed.
  void supervise();
  void stop_nodes() { processes_.stop_nodes(); }
  void stop_coordinator() { processes_.stop_coordinator(); }

  const ScratchRequest& request() const { return request_; }
  const std::vector<Path>& mounts() const { return mounts_; }

  // The children of a process that was killed end by themselves, but not at once.
  static void await_end_of_all(const Path& stage);
  // Recovers whatever a scratch that has ended left undrained.
  static void finish_drain(const std::string& name, const Places& places, bool had_coordinator);

 private:
  ScratchRequest request_;
  Places places_;
  GlobalDir backing_;
  std::vector<Path> mounts_;
  JobProcesses processes_;
};

// Returns once no process holds the lock that `try_lock` takes. At once if there is no such file.
void await_unlocked(const Path& lock);

}  // namespace warren

#pragma once

#include <string>

#include "warren/posix.h"

namespace warren {

// BASE/USER/JOB/NAME on a node's own storage, private to the user and locked by this process.
class PrivateDirectory {
 public:
  // `role` is the option that names BASE, for messages.
  PrivateDirectory(const Path& base, const std::string& job, const std::string& name,
                   const std::string& role);

  const Path& path() const { return path_; }
  // Removes the directory with all that is in it, and those above that this leaves empty.
  void remove();

 private:
  Path base_;
  Path path_;
  Fd lock_;
};

// BASE/USER/JOB.
Path job_directory_in(const Path& base, const std::string& job);

// Removes what killed processes of a job that has drained left under BASE/USER/JOB, as far
// as its name starts with `prefix`.
void remove_abandoned_directories(const Path& base, const std::string& job,
                                  std::string_view prefix = {});

// For stages and the coordinator's state, unless the user names a place. It is made on demand.
Path default_stage();
// For mount points and keys, which must stay on the host. It is the default stage, unless TMPDIR is
// on shared storage.
Path host_base();

}  // namespace warren

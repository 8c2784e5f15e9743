#pragma once

#include <optional>
#include <string>

namespace warren {

// This process as one task of srun, mpirun or flux run, as their environments tell.
struct LaunchedTask {
  std::string job;  // The same in all tasks of the launch. Empty if the launcher does not say.
  unsigned rank = 0;
  unsigned tasks = 1;
  bool on_one_host = false;

  static std::optional<LaunchedTask> detect();
};

// This host's name, fit to be a node's.
std::string host_label();

// An address of this host that the others can reach.
std::string public_address();

}  // namespace warren

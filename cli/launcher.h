#pragma once

#include <optional>
#include <string>

#include "warren/host_address.h"
#include "warren/posix.h"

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

// When the Slurm job that this runs in must end. Before 23.02, only its controller can tell.
// The earliest deadline of any node counts, so only the first host asks.
std::optional<Stamp> ask_slurm_for_end_time();
// Such a script runs on the first of them only.
bool is_batch_script_of_several_hosts();
// Slurm signals each process of a step itself, so passing a signal on would deliver it twice.
bool signals_whole_step(pid_t sender);

// Where a coordinator listens that tells its nodes where it is. Whatever `given` leaves open is
// any free port, on loopback for a job on one host and otherwise on the public address.
std::string listen_endpoint(bool on_one_host, const std::string& given = {});

}  // namespace warren

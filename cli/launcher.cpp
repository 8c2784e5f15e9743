#include "launcher.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <array>
#include <cstdlib>

#include "cli/process/child.h"
#include "warren/checksum.h"

namespace warren {
namespace {

struct Launcher {
  const char* name;
  const char* rank;
  const char* tasks;
  std::array<const char*, 3> job;
  const char* local_tasks;
  const char* hosts;
  const char* key = "";
};

// The innermost comes first: mpirun and Flux may themselves run inside a step of Slurm.
constexpr std::array kLaunchers{
    Launcher{"mpi",
             "OMPI_COMM_WORLD_RANK",
             "OMPI_COMM_WORLD_SIZE",
             {"PMIX_NAMESPACE", "", ""},
             "OMPI_COMM_WORLD_LOCAL_SIZE",
             "",
             "OMPI_MCA_orte_precondition_transports"},
    Launcher{
        "flux", "FLUX_TASK_RANK", "FLUX_JOB_SIZE", {"FLUX_JOB_ID", "", ""}, "", "FLUX_JOB_NNODES"},
    Launcher{"hydra", "MPI_LOCALRANKID", "PMI_SIZE", {"", "", ""}, "MPI_LOCALNRANKS", ""},
    Launcher{"slurm",
             "SLURM_PROCID",
             "SLURM_STEP_NUM_TASKS",
             {"SLURM_JOB_ID", "SLURM_STEP_ID", "SLURM_RESTART_COUNT"},
             "",
             "SLURM_STEP_NUM_NODES"},
};

std::string variable(const char* name) {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe)
  return value != nullptr ? value : "";
}

std::optional<unsigned> number(const char* name) {
  unsigned value = 0;
  return absl::SimpleAtoi(variable(name), &value) ? std::optional(value) : std::nullopt;
}

// The shell of `srun --pty bash` is a task, but what is typed at it runs only there.
bool is_typed_at_slurm_shell() {
  return !variable("SLURM_PTY_PORT").empty() && ::getpgrp() != ::getsid(0) &&
         Fd(::open("/dev/tty", O_RDONLY | O_CLOEXEC));
}

}  // namespace

std::optional<LaunchedTask> LaunchedTask::detect() {
  for (const Launcher& launcher : kLaunchers) {
    const auto tasks = number(launcher.tasks);
    if (!tasks || !number(launcher.rank)) continue;
    if (&launcher == &kLaunchers.back() && is_typed_at_slurm_shell()) break;
    const bool is_hydra = launcher.job[0][0] == '\0';
    LaunchedTask task{"", number(is_hydra ? "PMI_RANK" : launcher.rank).value_or(0), *tasks,
                      number(launcher.local_tasks) == tasks || number(launcher.hosts) == 1U};
    for (const char* part : launcher.job) {
      if (!variable(part).empty())
        task.job += (task.job.empty() ? launcher.name : "") + ("-" + variable(part));
    }
    // Before version 5, Open MPI tells its jobs apart by 16 bits, and by this random key.
    if (const std::string key = variable(launcher.key); !key.empty() && !task.job.empty())
      task.job += fmt::format("-{:08x}", static_cast<uint32_t>(checksum(key)));
    std::replace_if(
        task.job.begin(), task.job.end(), [](unsigned char c) { return !absl::ascii_isalnum(c); },
        '-');
    return task;
  }
  return std::nullopt;
}

std::string host_label() {
  std::string name = host_name();
  std::replace_if(
      name.begin(), name.end(), [](unsigned char c) { return std::isalnum(c) == 0 && c != '-'; },
      '_');
  return name;
}

std::optional<Stamp> ask_slurm_for_end_time() {
  const auto job = number("SLURM_JOB_ID");
  if (!job || number("SLURM_NODEID") != 0U) return std::nullopt;
  const auto answer = attempt([&] {
    return run_program({"timeout", "10", "env", "SLURM_TIME_FORMAT=%s", "squeue", "--noheader",
                        "--format=%e", "--jobs=" + std::to_string(*job)});
  });
  uint32_t seconds = 0;  // With no limit it says NONE.
  if (!answer || !answer->succeeded || !absl::SimpleAtoi(answer->output, &seconds))
    return std::nullopt;
  return Stamp(std::chrono::seconds(seconds));
}

bool is_batch_script_of_several_hosts() {
  return number("SLURM_JOB_NUM_NODES") > 1U && !LaunchedTask::detect();
}

bool signals_whole_step(pid_t sender) {
  if (!number("SLURM_STEP_NUM_TASKS")) return false;  // A batch script may be signalled alone.
  const auto name = attempt([&] { return read_file("/proc/" + std::to_string(sender) + "/comm"); });
  return name && *name == "slurmstepd\n";
}

std::string listen_endpoint(bool on_one_host, const std::string& given) {
  // Nodes are told this endpoint, and "every address" would lead each to itself.
  const bool is_wildcard = given.starts_with("tcp://*:") || given.starts_with("tcp://0.0.0.0:");
  if (!given.empty() && !is_wildcard) return given;
  return "tcp://" + (on_one_host ? "127.0.0.1" : public_address()) +
         (is_wildcard ? given.substr(given.rfind(':')) : ":*");
}

}  // namespace warren

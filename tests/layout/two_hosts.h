// A launch of `warren run` on two hosts, which differ in name and TMPDIR. It needs root.
#pragma once

#include <deque>

#include "faults/hosts.h"
#include "support/fixtures.h"

namespace warren::testing {

// For bash: each of the host's nodes in the list $1 writes its own name to data.out.
inline constexpr const char* kWriteDataOut = R"sh(
  IFS=: read -ra mounts <<<"${!1}"
  for i in "${!mounts[@]}"; do echo "$(hostname) $i" >"${mounts[i]}/data.out"; done)sh";

// Runs the tasks of one step of Slurm, task N on the host `hosts[N]`.
inline std::vector<Outcome> launch(const Sandbox& sandbox, const std::vector<int>& hosts,
                                   const Arguments& arguments) {
  std::deque<Process> tasks;
  for (const int host : hosts) {
    const Path local = sandbox.root() / ("tmp-" + std::to_string(host));
    fs::create_directory(local);
    const Arguments environment{
        "env", "SLURM_JOB_ID=7", "SLURM_STEP_NUM_TASKS=" + std::to_string(hosts.size()),
        "SLURM_PROCID=" + std::to_string(tasks.size()), "TMPDIR=" + local.native()};
    const Arguments run{"run", "--global", sandbox.global(), "--listen", "tcp://127.0.0.1:*"};
    tasks.emplace_back(Command{.arguments = environment + warren_command(run + arguments).arguments,
                               .prepare = [host] { take_host_name(host); }});
  }
  std::vector<Outcome> outcomes;
  outcomes.reserve(tasks.size());
  for (Process& task : tasks) outcomes.push_back(task.wait());
  return outcomes;
}

inline void expect_four_files(const Path& directory) {
  EXPECT_EQ(list(directory), (Names{"host-0-0", "host-0-1", "host-1-0", "host-1-1"}));
  for (const std::string host : {"host-0", "host-1"}) {
    for (const std::string node : {"0", "1"})
      EXPECT_TRUE(holds(directory / (host + "-" + node) / "data.out", host + " " + node + "\n"));
  }
}

}  // namespace warren::testing

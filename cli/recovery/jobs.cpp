#include <fmt/format.h>

#include <set>

#include "cli/control/node_client.h"
#include "cli/dw/meeting_place.h"
#include "commands.h"
#include "remains.h"
#include "warren/private_directory.h"
#include "warren/recovery.h"
#include "warren/text.h"

namespace warren {
namespace {

std::string describe(const GlobalDir& global, const Path& given, const std::string& job) {
  if (job.ends_with(MeetingPlace::kSuffix) && global.status(JobPaths(job).dir + "/key"))
    return "a shared scratch, in use or kept after a failure; `warren dw teardown` ends it\n";
  const auto remains = JobRemains::load(global, job, default_stage());
  if (!remains) return "has no journal, and so nothing to recover\n";
  std::vector<std::string> hosts;
  std::set<Path> stages;
  for (const JobRemains::Node& node : remains->nodes()) {
    if (!node.is_needed) continue;
    hosts.push_back(quote(node.profile.host()));
    stages.insert(stage_base_of(node.profile));
  }
  std::sort(hosts.begin(), hosts.end());
  hosts.erase(std::unique(hosts.begin(), hosts.end()), hosts.end());
  // Only the coordinator's host has the whole journal, so the visits start there.
  if (!hosts.empty()) {
    std::erase(hosts, quote(remains->host()));
    hosts.insert(hosts.begin(), quote(remains->host()));
  }
  return fmt::format("ended undrained, with at least {} and {} changes left\n  on {}, run: {}\n",
                     format_size(remains->backlog()), remains->pending_steps(),
                     hosts.empty() ? "any host" : fmt::format("{}", fmt::join(hosts, ", then ")),
                     recover_command_line(given, job, {stages.begin(), stages.end()}));
}

}  // namespace

int jobs_command(const Path& global_path) {
  const GlobalDir global(uncovered(global_path));
  std::set<std::string> jobs;
  std::error_code none;
  for (const auto& entry :
       std::filesystem::directory_iterator(global.locate(kWarrenDir).path, none)) {
    jobs.insert(entry.path().filename());
  }
  if (jobs.empty())
    fmt::print("no job is running or undrained in {}\n", quote(global_path.native()));
  RunningJobs running(global);
  for (const std::string& job : jobs) {
    const auto text = attempt([&] {
      check_label("job id", job);
      return running.contains(job) ? "running\n" : describe(global, global_path, job);
    });
    fmt::print("{}: {}", shell_word(job), text ? *text : text.error().message + "\n");
  }
  return EXIT_SUCCESS;
}

}  // namespace warren

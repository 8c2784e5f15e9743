#include "warren/copy.h"

#include "leader.h"
#include "team.h"

namespace warren {

CopySummary run_copy(const std::vector<Path>& sources, const Path& destination,
                     const CopyOptions& options, CopyTeam* team) {
  const bool leads = team == nullptr || team->rank() == 0;
  // A team meets by writing in the destination, which a dry run must not do.
  if (options.dry_run && !leads) return {};
  const copying::Plan plan = copying::make_plan(sources, destination, options);
  if (!leads) return copying::follow_leader(plan, *team);
  if (team != nullptr && !options.dry_run) return copying::lead_team(plan, *team);
  EventLoop loop;
  return copying::Leader(loop, plan).run();
}

Result<CopySummary> copy_files(const std::vector<Path>& sources, const Path& destination,
                               const CopyOptions& options) {
  auto summary = attempt([&] { return run_copy(sources, destination, options, nullptr); });
  if (summary && summary->failure) return *summary->failure;
  return summary;
}

}  // namespace warren

#include <fmt/format.h>

#include "commands.h"
#include "node_client.h"
#include "warren/text.h"

namespace warren {

int drain_command(const Path& mountpoint, std::optional<Duration> timeout) {
  const NodeClient node(mountpoint);
  const Instant started = std::chrono::steady_clock::now();
  const bool drained =
      node.drain([&] { return !timeout || std::chrono::steady_clock::now() - started < *timeout; });
  const pb::ControlReply status = node.status();
  const bool whole = report_mishaps(status.job());
  if (drained) return whole ? EXIT_SUCCESS : EXIT_FAILURE;
  const pb::JobStatus& job = status.job();
  std::string left = fmt::format("{} and {} changes are still to drain",
                                 format_size({job.backlog_bytes()}), job.pending_steps());
  if (!job.errors().empty()) left += ", and " + job.errors(0);
  fail(ETIMEDOUT, fmt::format("timed out: {}; the drain goes on, so run this again",
                              status.has_job() ? left : "the coordinator does not answer"));
}

}  // namespace warren

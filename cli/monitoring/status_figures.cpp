#include "status_figures.h"

#include <fmt/format.h>

#include "warren/text.h"

namespace warren {

double in_seconds(int64_t nanoseconds) {
  return std::chrono::duration<double>(Duration(nanoseconds)).count();
}

std::optional<double> seconds_left(const pb::NodeStatus& node) {
  if (node.backlog_bytes() == 0) return 0;
  const std::string& obstacle = node.obstacle();
  const bool moves = obstacle.empty() || obstacle == "rate-limit" || obstacle == "order";
  if (!moves || node.bytes_per_second() == 0) return std::nullopt;
  return static_cast<double>(node.backlog_bytes()) / static_cast<double>(node.bytes_per_second());
}

std::optional<double> seconds_left(const pb::JobStatus& job) {
  double longest = 0;
  for (const pb::NodeStatus& node : job.nodes()) {
    const auto left = seconds_left(node);
    if (!left) return std::nullopt;
    longest = std::max(longest, *left);
  }
  return longest;
}

std::string format_seconds(double seconds) {
  if (seconds < 120) return fmt::format("{:.0f} s", seconds);
  if (seconds < 7200) return fmt::format("{:.0f} min", seconds / 60);
  return fmt::format("{:.1f} h", seconds / 3600);
}

std::string summarise(const pb::JobStatus& job) {
  if (job.backlog_bytes() == 0 && job.pending_steps() == 0) return "nothing to drain";
  const std::string text = fmt::format("{} and {} changes to drain",
                                       format_size({job.backlog_bytes()}), job.pending_steps());
  if (!job.errors().empty()) return text + "; " + job.errors(0);
  if (const auto left = seconds_left(job); left && *left > 0)
    return text + ", about " + format_seconds(*left);
  return job.paused() ? text + ", paused" : text;
}

}  // namespace warren

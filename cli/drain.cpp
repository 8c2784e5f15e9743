#include <fmt/format.h>
#include <spdlog/spdlog.h>

#include "commands.h"
#include "node_client.h"
#include "warren/text.h"

namespace warren {

int drain_command(const Path& mountpoint, std::optional<double> timeout_seconds) {
  const NodeClient node(mountpoint);
  const auto started = std::chrono::steady_clock::now();
  const bool drained = node.drain([&] {
    const std::chrono::duration<double> waited = std::chrono::steady_clock::now() - started;
    return !timeout_seconds || waited.count() < *timeout_seconds;
  });
  const pb::ControlReply status = node.status();
  for (const std::string& conflict : status.job().conflicts()) spdlog::warn("{}", conflict);
  if (drained) return EXIT_SUCCESS;
  const std::string left =
      status.has_job()
          ? fmt::format("{} and {} changes are still to drain",
                        format_size({status.job().backlog_bytes()}), status.job().pending_steps())
          : "the coordinator does not answer";
  fail(ETIMEDOUT, fmt::format("timed out after {} s: {}; the drain goes on, so run this again",
                              *timeout_seconds, left));
}

}  // namespace warren

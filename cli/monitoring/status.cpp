#include <fmt/format.h>
#include <spdlog/spdlog.h>
#include <unistd.h>

#include <nlohmann/json.hpp>
#include <thread>

#include "cli/control/node_client.h"
#include "commands.h"
#include "status_figures.h"
#include "warren/text.h"

namespace warren {
namespace {

constexpr const char* kNoCoordinator = "the coordinator does not answer; start it again";

using Json = nlohmann::ordered_json;

double oldest_seconds(const pb::JobStatus& job) { return in_seconds(job.oldest_age()); }

Json or_null(std::optional<double> seconds) { return seconds ? Json(*seconds) : Json(); }

std::string node_table(const pb::JobStatus& job) {
  constexpr auto kRow = "{:<16} {:<7} {:>10} {:>7} {:>12} {:>7} {:>10} {:>9}  {}\n";
  std::string text = fmt::format(kRow, "NODE", "STATE", "BACKLOG", "OLDEST", "RATE", "LEFT",
                                 "DRAINED", "CONTESTED", "BLOCKED BY");
  for (const pb::NodeStatus& node : job.nodes()) {
    const bool has_backlog = node.backlog_bytes() > 0;
    const auto left = seconds_left(node);
    text += fmt::format(
        kRow, node.name(), node.stage_full() ? "full" : node.state(),
        format_size({node.backlog_bytes()}),
        has_backlog ? format_seconds(in_seconds(node.oldest_age())) : "-",
        node.bytes_per_second() > 0 ? format_size({node.bytes_per_second()}) + "/s" : "-",
        has_backlog && left ? format_seconds(*left) : "-", format_size({node.drained_bytes()}),
        node.contested_pages(), node.obstacle().empty() ? "-" : node.obstacle());
  }
  return text;
}

std::string as_json(const pb::ControlReply& status) {
  const pb::LocalStatus& local = status.local();
  const pb::JobStatus& job = status.job();
  Json nodes = Json::array();
  for (const pb::NodeStatus& node : job.nodes()) {
    nodes.push_back({{"name", node.name()},
                     {"host", node.host()},
                     {"state", node.state()},
                     {"backlog_bytes", node.backlog_bytes()},
                     {"drained_bytes", node.drained_bytes()},
                     {"oldest_seconds", in_seconds(node.oldest_age())},
                     {"bytes_per_second", node.bytes_per_second()},
                     {"seconds_left", or_null(seconds_left(node))},
                     {"contested_pages", node.contested_pages()},
                     {"blocked_by", node.obstacle()},
                     {"stage_full", node.stage_full()},
                     {"partner", node.partner()}});
  }
  std::vector<std::string> errors(job.errors().begin(), job.errors().end());
  if (!status.has_job()) errors.emplace_back(kNoCoordinator);
  const Json whole{
      {"job", local.job()},
      {"node", local.node()},
      {"paused", job.paused()},
      {"backlog_bytes", job.backlog_bytes()},
      {"pending_steps", job.pending_steps()},
      {"oldest_seconds", oldest_seconds(job)},
      {"seconds_left", status.has_job() ? or_null(seconds_left(job)) : Json()},
      {"drained_bytes", job.drained_bytes()},
      {"contested_pages", job.contested_pages()},
      {"errors", errors},
      {"conflicts", std::vector<std::string>(job.conflicts().begin(), job.conflicts().end())},
      {"losses", std::vector<std::string>(job.losses().begin(), job.losses().end())},
      {"nodes", nodes},
      {"stage",
       {{"path", local.stage_path()},
        {"capacity_bytes", local.capacity_bytes()},
        {"used_bytes", local.used_bytes()},
        {"preloaded_bytes", local.preloaded_bytes()}}},
      {"engine", {{"io", local.io()}, {"direct", local.direct()}}}};
  return whole.dump(-1, ' ', true, Json::error_handler_t::replace) + "\n";
}

std::string as_text(const pb::ControlReply& status) {
  const pb::LocalStatus& local = status.local();
  const pb::JobStatus& job = status.job();
  std::string text =
      fmt::format("job      {}{}\nnode     {}\nstage    {} of {} in {}\nengine   {}, {} writes\n",
                  local.job(), job.paused() ? " (paused)" : "", local.node(),
                  format_size({local.used_bytes()}), format_size({local.capacity_bytes()}),
                  quote(local.stage_path()), local.io(), local.direct() ? "direct" : "buffered");
  if (!status.has_job()) return text + fmt::format("error    {}\n", kNoCoordinator);
  text += fmt::format("backlog  {} and {} changes", format_size({job.backlog_bytes()}),
                      job.pending_steps());
  if (job.pending_steps() > 0)
    text += fmt::format(", the oldest {:.1f} s old", oldest_seconds(job));
  if (const auto left = seconds_left(job); left && *left > 0)
    text += "; about " + format_seconds(*left) + " left";
  text += fmt::format("\ndrained  {}, with {} contested pages\n",
                      format_size({job.drained_bytes()}), job.contested_pages());
  for (const std::string& error : job.errors()) text += fmt::format("error    {}\n", error);
  for (const std::string& conflict : job.conflicts())
    text += fmt::format("conflict {}\n", conflict);
  for (const std::string& loss : job.losses()) text += fmt::format("lost     {}\n", loss);
  return text + "\n" + node_table(job);
}

}  // namespace

int status_command(const StatusArguments& arguments) {
  const NodeClient node(arguments.mountpoint);
  const bool redraws = arguments.watch && !arguments.json && ::isatty(STDOUT_FILENO) != 0;
  for (bool is_first = true;; is_first = false) {
    auto answer = attempt([&] { return node.status(); });
    // A node that was killed is on its way back, and one that has ended has taken its socket along.
    if (!answer && arguments.watch && !is_first) {
      if (answer.error().errnum == ENOENT) return EXIT_SUCCESS;
      spdlog::warn("{}", answer.error().message);
      std::this_thread::sleep_for(1s);
      continue;
    }
    const pb::ControlReply status = std::move(answer).or_throw();
    fmt::print("{}{}", redraws ? "\033[H\033[J" : "",
               arguments.json ? as_json(status) : as_text(status));
    std::ignore = std::fflush(stdout);
    if (!arguments.watch) return status.has_job() ? EXIT_SUCCESS : EXIT_FAILURE;
    std::this_thread::sleep_for(1s);
  }
}

}  // namespace warren

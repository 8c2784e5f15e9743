// `warren metrics`: this host's mounts in Prometheus's text format.
#include <absl/strings/str_replace.h>
#include <fmt/format.h>
#include <spdlog/spdlog.h>
#include <unistd.h>

#include "cli/control/node_client.h"
#include "cli/process/apart.h"
#include "cli/service/service_record.h"
#include "commands.h"
#include "status_figures.h"
#include "warren/mounts.h"
#include "warren/text.h"

namespace warren {
namespace {

// One bad byte would make Prometheus drop the whole file, with every other user's figures.
std::string label(std::string_view name, std::string_view value) {
  const std::string quoted = quote(value);
  return fmt::format(
      "{}=\"{}\"", name,
      absl::StrReplaceAll(quoted.substr(1, quoted.size() - 2), {{"\\", "\\\\"}, {"\"", "\\\""}}));
}

// The format wants each metric's samples together, under one description.
class Exposition {
 public:
  template <class Number>
  void add(std::string_view name, std::string_view help, const std::string& labels, Number value) {
    std::string& text = families_[name];
    if (text.empty()) {
      text = fmt::format("# HELP warren_{0} {1}\n# TYPE warren_{0} {2}\n", name, help,
                         name.ends_with("_total") ? "counter" : "gauge");
    }
    text += fmt::format("warren_{}{} {}\n", name, labels.empty() ? "" : "{" + labels + "}", +value);
  }

  std::string text() const {
    std::string all;
    for (const auto& [name, text] : families_) all += text;
    return all;
  }

 private:
  std::map<std::string_view, std::string> families_;
};

void add_node(Exposition& out, const std::string& labels, const pb::NodeStatus& node) {
  out.add("backlog_bytes", "Staged on this node and still to drain.", labels, node.backlog_bytes());
  out.add("oldest_seconds", "The age of this node's oldest undrained write.", labels,
          in_seconds(node.oldest_age()));
  out.add("drained_bytes_total", "Written to global by this node.", labels, node.drained_bytes());
  out.add("contested_pages_total", "Merged by this node.", labels, node.contested_pages());
  out.add("drain_bytes_per_second", "This node's measured rate while it drains.", labels,
          node.bytes_per_second());
  out.add("stage_full", "Whether writers wait for room.", labels, node.stage_full());
  if (const auto left = seconds_left(node))
    out.add("drain_left_seconds", "How long the backlog takes at that rate.", labels, *left);
  if (!node.obstacle().empty()) {
    out.add("blocked", "What holds up this node's drain.",
            labels + "," + label("by", node.obstacle()), 1);
  }
}

void add_status(Exposition& out, std::string labels, const pb::ControlReply& status) {
  const pb::LocalStatus& local = status.local();
  const pb::JobStatus& job = status.job();
  // Prometheus keeps the label `job` for itself.
  labels += fmt::format(",{},{}", label("job_id", local.job()), label("node", local.node()));
  out.add("stage_capacity_bytes", "The most that this node stages.", labels,
          local.capacity_bytes());
  out.add("stage_used_bytes", "In use on the stage.", labels, local.used_bytes());
  out.add("coordinator_up", "Whether the job's coordinator answers.", labels, status.has_job());
  if (!status.has_job()) return;
  out.add("job_paused", "Whether the job's drain is paused.", labels, job.paused());
  out.add("job_pending_steps", "The job's changes still to publish.", labels, job.pending_steps());
  out.add("job_errors", "Errors that hold up the job's drain.", labels, job.errors_size());
  out.add("job_conflicts", "The job's conflicts with outsiders.", labels, job.conflicts_size());
  out.add("job_losses", "The job's lost writes.", labels, job.losses_size());
  const auto own = std::find_if(job.nodes().rbegin(), job.nodes().rend(),
                                [&](const auto& node) { return node.name() == local.node(); });
  if (own != job.nodes().rend()) add_node(out, labels, *own);
}

// A user chooses where a mount's socket is and what answers there, so root does not connect to it.
pb::ControlReply status_of(const Mount& mount) {
  const std::string answer = as_user(Account::find(std::to_string(mount.owner)), 5s, [&] {
    return NodeClient(mount.point).status().SerializeAsString();
  });
  pb::ControlReply status;
  require(status.ParseFromString(answer), EPROTO);
  return status;
}

}  // namespace

int metrics_command(const Path& output) {
  Exposition out;
  for (const Mount& mount : list_mounts()) {
    if (::geteuid() != 0 && mount.owner != ::geteuid()) continue;
    const std::string labels = fmt::format("{},{}", label("mount", mount.point.native()),
                                           label("uid", std::to_string(mount.owner)));
    const auto status = attempt([&] { return status_of(mount); });
    out.add("up", "Whether the mount's node answers.", labels, static_cast<bool>(status));
    if (status) add_status(out, labels, *status);
  }
  out.add("failed_jobs", "Jobs that `warren service stop` has failed to drain.", {},
          ServiceRecord::count_failed());
  if (output.empty()) {
    fmt::print("{}", out.text());
  } else {
    replace_file(std::filesystem::absolute(output), out.text(), 0644);
  }
  return EXIT_SUCCESS;
}

}  // namespace warren

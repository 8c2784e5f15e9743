#include "job_processes.h"

namespace warren {

std::string JobProcesses::start_coordinator(const std::string& job, const std::string& listen,
                                            const Path& key, const Path& state) {
  coordinator_.emplace(
      Words{"coordinator", "--job", job, "--listen", listen, "--key", key, "--state", state},
      global_);
  std::string endpoint = coordinator_->await_ready();
  coordinator_->set_option("--listen", endpoint);
  return endpoint;
}

void JobProcesses::start_node(const NodeOptions& node, const Path& key) {
  Words words{"mount", node.mountpoint};
  const auto add = [&](const char* option, const std::string& value) {
    words.insert(words.end(), {option, value});
  };
  add("--job", node.job);
  add("--coordinator", node.coordinator);
  add("--key", key);
  add("--node", node.name);
  add("--stage", node.stage);
  add("--drain-rate", std::to_string(node.drain_rate.bytes));
  if (node.capacity) add("--capacity", std::to_string(node.capacity->bytes));
  if (node.sync_to_stage) add("--fsync", "stage");
  if (node.wants_partner) add("--redundancy", "partner");
  if (!node.failure_group.empty()) add("--failure-group", node.failure_group);
  if (node.stage_is_shared) add("--stage-scope", *node.stage_is_shared ? "shared" : "local");
  if (node.deadline) add("--end-time", std::to_string(raw(*node.deadline)));
  if (node.view.per_node()) add("--layout", "per-node");
  if (node.view.quota() != 0) add("--quota", std::to_string(node.view.quota()));
  if (node.allow_other) words.emplace_back("--allow-other");
  nodes_.emplace_back(std::move(words), global_);
}

void JobProcesses::await_nodes() {
  for (Child& node : nodes_) node.await_ready();
}

void JobProcesses::revive_coordinator() {
  if (coordinator_) coordinator_->revive();
}

bool JobProcesses::revive_nodes() {
  bool revived = false;
  for (Child& node : nodes_) revived = node.revive() || revived;
  return revived;
}

// One that fails does not keep the others from ending.
void JobProcesses::stop_nodes() {
  Result<void> outcome;
  for (Child& node : nodes_) {
    if (auto stopped = attempt([&] { node.stop(); }); outcome) outcome = std::move(stopped);
  }
  outcome.or_throw();
}

void JobProcesses::stop_coordinator() {
  if (coordinator_) coordinator_->stop();
}

}  // namespace warren

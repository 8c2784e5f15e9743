#include <algorithm>
#include <nlohmann/json.hpp>

#include "support/job.h"

namespace warren::testing {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Status::Node, name, state, backlog_bytes, drained_bytes, partner)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Status::Stage, path, capacity_bytes, used_bytes)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Status::Engine, io, direct)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Status, job, node, paused, backlog_bytes, pending_steps,
                                   drained_bytes, contested_pages, errors, conflicts, nodes, stage,
                                   engine)

const Status::Node& Status::of(int number) const {
  const auto found =
      std::ranges::find(nodes.rbegin(), nodes.rend(), node_name(number), &Node::name);
  if (found == nodes.rend()) throw std::runtime_error("the status lacks " + node_name(number));
  return *found;
}

Status parse_status(const std::string& json) {
  auto status = nlohmann::json::parse(json);
  for (auto& node : status.at("nodes")) {
    if (node["partner"].is_null()) node["partner"] = "";
  }
  return status.get<Status>();
}

}  // namespace warren::testing

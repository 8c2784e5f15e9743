#include <nlohmann/json.hpp>

#include "support/job.h"

namespace warren::testing {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Status::Node, name, state, backlog_bytes, drained_bytes)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Status::Stage, path, capacity_bytes, used_bytes)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Status::Engine, io, direct)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Status, job, node, paused, backlog_bytes, pending_steps,
                                   drained_bytes, contested_pages, errors, nodes, stage, engine)

Status parse_status(const std::string& json) { return nlohmann::json::parse(json).get<Status>(); }

}  // namespace warren::testing

// What follows from a job's status, for all who show it.
#pragma once

#include <optional>
#include <string>

#include "wire.pb.h"

namespace warren {

double in_seconds(int64_t nanoseconds);

// At the measured rate. Nothing if that is unknown, or if the drain has stopped.
std::optional<double> seconds_left(const pb::NodeStatus& node);
// Nodes drain side by side, so this is the slowest one's.
std::optional<double> seconds_left(const pb::JobStatus& job);

// "4 s", "12 min" or "2.5 h".
std::string format_seconds(double seconds);

// "1.5 GiB and 12 changes to drain, about 4 s", or what holds that up.
std::string summarise(const pb::JobStatus& job);

}  // namespace warren

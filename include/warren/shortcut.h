#pragma once

#include "warren/network.h"

namespace warren {

// `network`, but with a Unix socket between the coordinator at `endpoint` and the node on its own
// host. A request then passes through two threads instead of four. Both ends must be one user's,
// and have the key.
std::unique_ptr<Network> with_shortcut(std::unique_ptr<Network> network, EventLoop& loop,
                                       const JobKey& key, const std::string& job,
                                       const std::string& endpoint);

}  // namespace warren

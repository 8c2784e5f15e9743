#pragma once

#include "coordinator/state/state.h"
#include "warren/control.h"
#include "warren/nodemaps.h"

namespace warren {

// Serves `warren nodemap`. It listens on a local socket and not on the network, so the job's key
// opens nothing here.
class NodemapDesk {
 public:
  // Only root and `owner` may change nodemaps.
  NodemapDesk(EventLoop& loop, const Path& socket, Nodemaps& nodemaps, std::optional<uid_t> owner,
              const State& state);

 private:
  pb::NodemapReply serve(const pb::ControlRequest& request);

  Nodemaps& nodemaps_;
  uid_t owner_;
  const State& state_;
  ControlServer server_;
};

}  // namespace warren

#include "commands.h"
#include "node_client.h"
#include "warren/protocol.h"

namespace warren {

int pause_command(const Path& mountpoint, bool paused) {
  pb::ControlRequest request;
  request.set_pause(paused);
  const ControlCall call = NodeClient(mountpoint).begin(request);
  if (!call.wait_for(kNodeTimeout)) {
    fail(ETIMEDOUT, "the coordinator does not answer; this takes effect when it is started again");
  }
  call.reply();
  return EXIT_SUCCESS;
}

}  // namespace warren

#include "commands.h"
#include "node_client.h"
#include "warren/mounts.h"

namespace warren {

int unmount_command(const Path& mountpoint) {
  const NodeClient node(mountpoint);
  // Asked first, because the node may be gone soon after the mount is.
  pb::ControlRequest request;
  request.mutable_await_end();
  const ControlCall end = node.begin(request);
  const int drained = drain_command(mountpoint, std::nullopt);
  detach_mount(node.mountpoint(), false);
  // A copy of the mount in another namespace would keep the node from noticing.
  std::ignore = attempt([&] { node.begin_finish(); });
  end.reply();
  return drained;
}

}  // namespace warren

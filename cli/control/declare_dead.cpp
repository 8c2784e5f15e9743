#include "commands.h"
#include "node_client.h"

namespace warren {

int declare_dead_command(const Path& mountpoint, const std::string& node) {
  pb::ControlRequest request;
  request.set_declare_dead(node);
  NodeClient(mountpoint).begin(request).reply();
  return EXIT_SUCCESS;
}

}  // namespace warren

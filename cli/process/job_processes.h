#pragma once

#include <list>

#include "child.h"
#include "warren/node_service.h"

namespace warren {

// The coordinator and the nodes that this process starts for one job, and starts again if they are
// killed.
class JobProcesses {
 public:
  explicit JobProcesses(const Fd& global) : global_(global) {}

  // Returns its endpoint.
  std::string start_coordinator(const std::string& job, const std::string& listen, const Path& key,
                                const Path& state);
  void start_node(const NodeOptions& node, const Path& key);
  void await_nodes();
  bool has_nodes() const { return !nodes_.empty(); }

  void revive_coordinator();
  // Returns whether there was one to revive.
  bool revive_nodes();

  // These drain. The coordinator waits for the nodes of other hosts.
  void stop_nodes();
  void stop_coordinator();

 private:
  const Fd& global_;
  std::optional<Child> coordinator_;
  std::list<Child> nodes_;
};

}  // namespace warren

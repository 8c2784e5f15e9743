#pragma once

#include "warren/coordinator_service.h"

namespace warren {

struct NodemapArguments {
  enum class Output { nothing, tree, properties, name, id };
  std::string job;
  Path state;
  std::string user;
  Path file;  // Read instead of asking a coordinator.
  pb::NodemapCommand command;
  Output output = Output::nothing;
  std::string id_type;
  uint32_t id = 0;
};
int nodemap_command(const NodemapArguments& arguments);

// Gives a coordinator the persistent nodemaps of a configuration file.
void load_nodemaps(const Path& path, CoordinatorOptions& options);

}  // namespace warren

// `warren nodemap`, and the options of other commands that confine nodes.
#pragma once

#include <functional>

#include "commands.h"

namespace CLI {
class App;
}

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

void add_layout_options(CLI::App& run_or_mount, pb::View& view);
void add_layout_commands(CLI::App& app, std::function<int()>& chosen);

}  // namespace warren

// `warren dw` and `warren nodemap`, and the options of other commands that go with them.
#pragma once

#include <functional>

#include "commands.h"
#include "workflow.h"

namespace CLI {
class App;
}

namespace warren {

struct DwArguments {
  enum class Step { check, set_up, environment, tear_down };
  Step step{};
  WorkflowPlace place;
  DirectiveSources sources;
  std::string user;
  std::string listen;
  unsigned local_nodes = 1;
  bool as_exports = false;
  bool discard = false;
};
int dw_command(DwArguments arguments);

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
void add_directive_options(CLI::App& command, DirectiveSources& sources);
void add_layout_commands(CLI::App& app, std::function<int()>& chosen);

}  // namespace warren

#pragma once

#include "directive_sources.h"
#include "workflow.h"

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

}  // namespace warren

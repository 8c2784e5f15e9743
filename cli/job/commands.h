#pragma once

#include "cli/dw/directive_sources.h"
#include "warren/coordinator_service.h"
#include "warren/node_service.h"

namespace warren {

struct DaemonOptions {
  bool rendezvous = false;  // The key and the endpoint pass through the job's directory.
  // Progress shows only as grants end, and a node may have 96 MiB of them under way.
  Duration stop_patience = 5min;
};

struct CoordinatorArguments {
  Path global;
  Path key;
  Path nodemaps;
  CoordinatorOptions options;
  DaemonOptions daemon;
  int supervisor = -1;
};
int coordinator_command(const CoordinatorArguments& arguments);

struct MountArguments {
  Path global;
  Path key;
  NodeOptions options;
  DaemonOptions daemon;
  int supervisor = -1;
};
int mount_command(const MountArguments& arguments);

struct RunArguments {
  Path global;
  Path mount;
  std::string listen;
  unsigned local_nodes = 1;
  bool preload = false;
  NodeOptions node;  // What all its nodes share.
  DirectiveSources directives;
  std::vector<std::string> command;
};
int run_command(RunArguments arguments);

int keygen_command(const Path& file);

}  // namespace warren

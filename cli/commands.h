#pragma once

#include <optional>
#include <string>
#include <vector>

#include "directive_sources.h"
#include "warren/coordinator_service.h"
#include "warren/node_service.h"

namespace warren {

// Each command returns its exit status, or throws a Failure whose message is the whole story.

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

struct StatusArguments {
  Path mountpoint;
  bool json = false;
  bool watch = false;
};
int status_command(const StatusArguments& arguments);

struct RecoverArguments {
  Path global;
  std::string job;
  std::vector<Path> stages;
  Path state;
  Path to;
  bool skip_lost = false;
  bool dry_run = false;
};
int recover_command(RecoverArguments arguments);
// For a person to paste.
std::string recover_command_line(const Path& global, const std::string& job,
                                 const std::vector<Path>& stages);

int jobs_command(const Path& global);
int keygen_command(const Path& file);
int pause_command(const Path& mountpoint, bool paused);
int drain_command(const Path& mountpoint, std::optional<Duration> timeout);
int unmount_command(const Path& mountpoint);
int declare_dead_command(const Path& mountpoint, const std::string& node);

}  // namespace warren

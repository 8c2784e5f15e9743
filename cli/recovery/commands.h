#pragma once

#include <string>
#include <vector>

#include "warren/posix.h"

namespace warren {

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

}  // namespace warren

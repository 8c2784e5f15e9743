// `warren cp` and `warren sync`.
#pragma once

#include "warren/copy.h"

namespace CLI {
class App;
}

namespace warren {

struct CopyArguments {
  std::vector<Path> paths;  // The sources, and then the destination.
  CopyOptions options;
  std::optional<uid_t> uid;
  std::optional<gid_t> gid;
  std::optional<unsigned> progress_seconds;
  std::string listen;
  bool alone = false;
  bool json = false;
  bool quiet = false;
  bool verbose = false;
};
int copy_command(CopyArguments arguments);

void add_copy_commands(CLI::App& app, std::function<int()>& chosen);

}  // namespace warren

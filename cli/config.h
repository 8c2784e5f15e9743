#pragma once

#include <functional>

#include "warren/posix.h"

namespace CLI {
class App;
}

namespace warren {

// Adds `--config` to each command of `app` that takes `--global`. The file then supplies the long
// options that the command line and the environment leave out, so there is no list of keys.
//
// `define` adds the same commands to another App, on which the whole file is tried first.
void make_configurable(CLI::App& app, const std::function<void(CLI::App&)>& define);

// Once such a command is parsed. With no file, it is /dev/null.
Path config_in_use(const CLI::App& command);

}  // namespace warren

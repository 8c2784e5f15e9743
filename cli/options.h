// The kinds of option that commands share.
#pragma once

#include <CLI/CLI.hpp>

#include "warren/posix.h"

namespace warren {

// Returns its exit status, or throws a Failure whose message is the whole story.
using Command = std::function<int()>;

// `command` becomes the `chosen` one if the command line names it.
CLI::App& add_command(CLI::App& app, Command& chosen, const std::string& name,
                      const std::string& help, const Command& command);

CLI::Option* add_path(CLI::App& app, const std::string& name, Path& path, const std::string& help,
                      const std::string& type = "DIR");
CLI::Option* add_paths(CLI::App& app, const std::string& name, std::vector<Path>& paths,
                       const std::string& help);
void add_size(CLI::App& app, const std::string& name, const std::function<void(Size)>& set,
              const std::string& help);
// An option that takes one of some words, in either case.
void add_choice(CLI::App& app, const std::string& name, const std::vector<std::string>& words,
                const std::function<void(const std::string&)>& set, const std::string& help);
CLI::Option* add_seconds(CLI::App& app, const std::string& name,
                         const std::function<void(Duration)>& set, const std::string& help);
// These two are required.
CLI::Option* add_global(CLI::App& app, Path& global);
CLI::Option* add_job(CLI::App& app, std::string& job);
void add_local_nodes(CLI::App& app, unsigned& count);

}  // namespace warren

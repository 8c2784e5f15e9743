#pragma once

#include "cli/dw/directive_sources.h"
#include "options.h"

namespace warren {

// Each adds its commands, with their options.
void add_run_command(CLI::App& parent, Command& chosen, const std::vector<std::string>& command);
void add_daemon_commands(CLI::App& app, Command& chosen);
void add_control_commands(CLI::App& parent, Command& chosen);
void add_recovery_commands(CLI::App& parent, Command& chosen);
void add_layout_commands(CLI::App& app, Command& chosen);
void add_site_commands(CLI::App& app, Command& chosen);

void add_directive_options(CLI::App& command, DirectiveSources& sources);

}  // namespace warren

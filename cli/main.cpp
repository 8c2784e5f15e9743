// The command line. Each command's work is in the folder of its kind.
#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>

#include <csignal>

#include "cli/process/service_manager.h"
#include "command_groups.h"
#include "config.h"
#include "copy_command.h"
#include "manual.h"
#include "warren/text.h"

namespace warren {
namespace {

constexpr int kUsageError = 2;

void add_commands(CLI::App& app, Command& chosen, const std::vector<std::string>& command) {
  // Heads the commands that were added since the last time.
  auto title = [&app, headed = size_t{0}](const std::string& heading) mutable {
    for (const auto all = app.get_subcommands({}); headed < all.size(); ++headed)
      all[headed]->group(heading);
  };
  add_run_command(app, chosen, command);
  add_control_commands(app, chosen);
  title("Running a job");
  add_recovery_commands(app, chosen);
  title("After a crash");
  add_daemon_commands(app, chosen);
  title("Starting a job by hand");
  add_copy_commands(app, chosen);
  title("Copying, without a job");
  add_site_commands(app, chosen);
  add_layout_commands(app, chosen);
  title("For sites");
}

int refuse(const CLI::App& app, const CLI::ParseError& error) {
  const CLI::App* command = &app;
  std::string words = app.get_name();
  while (!command->get_subcommands().empty()) {
    command = command->get_subcommands().front();
    words += " " + command->get_name();
  }
  const std::vector<std::string> unknown = app.remaining(true);
  const bool lacks_command = command->get_require_subcommand_min() > 0;
  if (lacks_command && unknown.empty() && error.get_name() == "RequiredError") {
    fmt::print(stderr, "{}", app.help());
    return kUsageError;
  }
  // A misspelt option is the likely reason why a required one is missing.
  std::string problem = error.what();
  if (!unknown.empty() && unknown.front().starts_with("--") && unknown.front() != "--") {
    problem = quote(unknown.front()) + " is not an option";
  } else if (!unknown.empty() && lacks_command) {
    problem = quote(unknown.front()) + " is not a command";
  }
  spdlog::error("{}; see `{} --help`", problem, words);
  return kUsageError;
}

int parse_and_run(std::vector<std::string> words) {
  if (!words.empty() && words.front() == "help") {
    words.erase(words.begin());
    words.emplace_back("--help");
  }
  // The parser must not see the user's command: it would read [a,b] as a list.
  std::vector<std::string> command;
  if (const auto dashes = std::find(words.begin(), words.end(), "--");
      dashes != words.end() && words.front() == "run") {
    command.assign(dashes + 1, words.end());
    words.erase(dashes, words.end());
  }
  CLI::App app(
      "A per-job overlay that absorbs writes on each node and drains them to shared storage.",
      "warren");
  app.set_version_flag("--version", "warren " WARREN_VERSION);
  app.require_subcommand(1);
  use_plain_help(app);
  Command chosen;
  add_commands(app, chosen, command);
  make_configurable(app, [&chosen](CLI::App& scratch) { add_commands(scratch, chosen, {}); });
  try {
    std::reverse(words.begin(), words.end());  // As CLI11 takes them.
    app.parse(words);
  } catch (const CLI::Success& success) {
    return app.exit(success);
  } catch (const CLI::ParseError& error) {
    return refuse(app, error);
  }
  return chosen();
}

}  // namespace
}  // namespace warren

int main(int argc, char** argv) {
  try {
    std::ignore = std::signal(SIGCHLD, SIG_DFL);  // If it is ignored, no child can be waited for.
    spdlog::set_default_logger(spdlog::stderr_logger_mt("warren"));
    spdlog::set_pattern("warren: %v");
    return warren::parse_and_run({argv + std::min(argc, 1), argv + argc});
  } catch (const std::exception& error) {
    spdlog::error("{}", error.what());
    warren::ServiceManager::failed({EIO, error.what()});
    return EXIT_FAILURE;
  }
}

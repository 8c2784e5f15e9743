// The command line. Each command's work is in a file of its own.
#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>

#include <CLI/CLI.hpp>

#include "commands.h"
#include "warren/private_directory.h"
#include "warren/text.h"

namespace warren {
namespace {

constexpr int kUsageError = 2;
constexpr double kLongestTimeout = 1e9;

using Command = std::function<int()>;

CLI::Option* add_path(CLI::App& app, const std::string& name, Path& path, const std::string& help,
                      const std::string& type = "DIR") {
  return app
      .add_option_function<std::string>(
          name, [&path](const std::string& text) { path = text; }, help)
      ->type_name(type);
}

void add_size(CLI::App& app, const std::string& name, const std::function<void(Size)>& set,
              const std::string& help) {
  const auto parse = [name, set](const std::string& text) {
    const auto size = attempt([&] { return parse_size(text); });
    if (!size) throw CLI::ValidationError(name, size.error().message);
    set(*size);
  };
  app.add_option_function<std::string>(name, parse, help)->type_name("SIZE");
}

void add_global(CLI::App& app, Path& global) {
  add_path(app, "--global", global, "The directory on shared storage")->required();
}

void add_membership(CLI::App& app, std::string& job, Path& key, int& supervisor) {
  app.add_option("--job", job, "The job's name")->type_name("ID")->required();
  add_path(app, "--key", key, "The job's key, from `warren keygen`", "FILE")->required();
  app.add_option("--supervisor", supervisor)->group("");  // A socket to `warren run`.
}

void add_node_options(CLI::App& app, NodeOptions& node) {
  node.stage = default_stage();
  add_path(app, "--stage", node.stage, "Where writes wait on each node [$TMPDIR/warren-UID]");
  add_size(
      app, "--capacity", [&node](Size size) { node.capacity = size; },
      "The most that a node stages [half of what is free]");
  add_size(
      app, "--drain-rate", [&node](Size size) { node.drain_rate = size; },
      "The most that a node drains in a second [unlimited]");
  app.add_option_function<std::string>(
         "--fsync", [&node](const std::string& mode) { node.sync_to_stage = mode == "stage"; },
         "Where data is durable when fsync returns [global]")
      ->transform(CLI::IsMember({"global", "stage"}, CLI::ignore_case));
  app.add_flag("--allow-other", node.allow_other,
               "Let other users into the mount, as its modes allow");
}

CLI::App& add_command(CLI::App& app, Command& chosen, const std::string& name,
                      const std::string& help, const Command& command) {
  return *app.add_subcommand(name, help)->callback([&chosen, command] { chosen = command; });
}

void add_run(CLI::App& parent, Command& chosen, const std::vector<std::string>& command) {
  const auto arguments = std::make_shared<RunArguments>(RunArguments{.command = command});
  CLI::App& app =
      add_command(parent, chosen, "run", "Run a command on a mount of its own, then drain",
                  [arguments] { return run_command(*arguments); });
  add_global(app, arguments->global);
  add_path(app, "--mount", arguments->mount, "Where to mount, which may be global itself");
  app.add_option("--local-nodes", arguments->local_nodes, "Start this many nodes on this host")
      ->check(CLI::Range(1, 256));
  app.add_option("--job", arguments->node.job, "The job's name [the launcher's, or a new one]")
      ->type_name("ID");
  app.add_option("--listen", arguments->listen, "The coordinator's endpoint [any port]")
      ->type_name("tcp://HOST:PORT");
  add_node_options(app, arguments->node);
  app.footer("After the options: -- COMMAND [ARGUMENT...]");
  app.parse_complete_callback([command] {
    if (command.empty()) throw CLI::RequiredError("-- COMMAND");
  });
}

void add_coordinator(CLI::App& parent, Command& chosen) {
  const auto arguments = std::make_shared<CoordinatorArguments>();
  CLI::App& app = add_command(parent, chosen, "coordinator", "Serve a job until SIGTERM",
                              [arguments] { return coordinator_command(*arguments); });
  add_global(app, arguments->global);
  add_membership(app, arguments->options.job, arguments->key, arguments->supervisor);
  app.add_option("--listen", arguments->options.listen, "Where nodes connect")
      ->type_name("tcp://HOST:PORT")
      ->required();
  arguments->options.state = default_stage();
  add_path(app, "--state", arguments->options.state,
           "Where the local journal goes [$TMPDIR/warren-UID]");
}

void add_mount(CLI::App& parent, Command& chosen) {
  const auto arguments = std::make_shared<MountArguments>();
  NodeOptions& node = arguments->options;
  CLI::App& app = add_command(parent, chosen, "mount", "Join a job as a node, until unmounted",
                              [arguments] { return mount_command(*arguments); });
  add_path(app, "MOUNTPOINT", node.mountpoint, "Where to mount, which may be global itself")
      ->required();
  add_global(app, arguments->global);
  add_membership(app, node.job, arguments->key, arguments->supervisor);
  app.add_option("--coordinator", node.coordinator, "The coordinator's endpoint")
      ->type_name("tcp://HOST:PORT")
      ->required();
  app.add_option("--node", node.name, "This node's name in the job")->type_name("NAME")->required();
  const auto set_timeout = [&node](double seconds) {
    node.connect_timeout =
        std::chrono::duration_cast<Duration>(std::chrono::duration<double>(seconds));
  };
  app.add_option_function<double>("--connect-timeout", set_timeout,
                                  "How long to wait for the coordinator [30]")
      ->type_name("SECONDS")
      ->check(CLI::Range(0.0, kLongestTimeout).description(""));
  add_node_options(app, node);
}

void add_controls(CLI::App& parent, Command& chosen) {
  struct Arguments : StatusArguments {
    std::optional<double> timeout;
    std::string node;
  };
  const auto given = std::make_shared<Arguments>();
  const auto add = [&](const std::string& name, const std::string& help,
                       const Command& command) -> CLI::App& {
    CLI::App& app = add_command(parent, chosen, name, help, command);
    add_path(app, "MOUNTPOINT", given->mountpoint, "Any mount of the job")->required();
    return app;
  };
  CLI::App& status =
      add("status", "Show what is still to drain", [given] { return status_command(*given); });
  status.add_flag("--json", given->json, "Print one JSON object");
  status.add_flag("--watch", given->watch, "Print again every second");
  add("pause", "Stop the job's background drain",
      [given] { return pause_command(given->mountpoint, true); });
  add("resume", "Let the background drain go on",
      [given] { return pause_command(given->mountpoint, false); });
  add("drain", "Wait until all that the job has written is on global",
      [given] { return drain_command(given->mountpoint, given->timeout); })
      .add_option_function<double>(
          "--timeout", [given](double seconds) { given->timeout = seconds; },
          "Fail after this long")
      ->type_name("SECONDS")
      ->check(CLI::Range(0.0, kLongestTimeout).description(""));
  add("unmount", "Drain, unmount and leave the job",
      [given] { return unmount_command(given->mountpoint); });
  add("declare-dead", "Let the job go on without a node that is lost",
      [given] { return declare_dead_command(given->mountpoint, given->node); })
      .add_option("NODE", given->node, "The lost node's name")
      ->required();
}

int parse_and_run(int argc, char** argv) {
  CLI::App app(
      "A per-job overlay that absorbs writes on each node and drains them to shared storage.",
      "warren");
  app.set_version_flag("--version", "warren " WARREN_VERSION);
  app.require_subcommand(1);
  Command chosen;
  // The parser must not see the user's command: it would read [a,b] as a list.
  char** const end = argv + argc;
  char** const dashes = argc > 1 && argv[1] == std::string_view("run")
                            ? std::find(argv, end, std::string_view("--"))
                            : end;
  add_run(app, chosen, {dashes == end ? end : dashes + 1, end});
  Path key;
  add_path(add_command(app, chosen, "keygen", "Make a key for a job",
                       [&key] { return keygen_command(key); }),
           "FILE", key, "Where to write it", "")
      ->required();
  add_coordinator(app, chosen);
  add_mount(app, chosen);
  add_controls(app, chosen);
  try {
    app.parse(static_cast<int>(dashes - argv), argv);
  } catch (const CLI::Success& success) {
    return app.exit(success);
  } catch (const CLI::ParseError& error) {
    const auto commands = app.get_subcommands();
    const bool unknown = commands.empty() && argc > 1;
    spdlog::error("{}; see `warren {}--help`",
                  unknown ? quote(argv[1]) + " is not a command" : error.what(),
                  commands.empty() ? "" : commands[0]->get_name() + " ");
    return kUsageError;
  }
  return chosen();
}

}  // namespace
}  // namespace warren

int main(int argc, char** argv) {
  try {
    spdlog::set_default_logger(spdlog::stderr_logger_mt("warren"));
    spdlog::set_pattern("warren: %v");
    return warren::parse_and_run(argc, argv);
  } catch (const std::exception& error) {
    spdlog::error("{}", error.what());
    return EXIT_FAILURE;
  }
}

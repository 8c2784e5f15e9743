// The command line. Each command's work is in a file of its own.
#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>

#include <CLI/CLI.hpp>

#include "commands.h"
#include "config.h"
#include "copy_command.h"
#include "layout_commands.h"
#include "options.h"
#include "service_manager.h"
#include "site_commands.h"
#include "warren/private_directory.h"
#include "warren/text.h"

namespace warren {

constexpr int kUsageError = 2;
constexpr double kLongestTimeout = 1e9;

CLI::Option* add_path(CLI::App& app, const std::string& name, Path& path, const std::string& help,
                      const std::string& type) {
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

void add_choice(CLI::App& app, const std::string& name, const std::vector<std::string>& words,
                const std::function<void(const std::string&)>& set, const std::string& help) {
  app.add_option_function<std::string>(name, set, help)
      ->transform(CLI::IsMember(words, CLI::ignore_case))
      ->type_name("");
}

CLI::Option* add_seconds(CLI::App& app, const std::string& name,
                         const std::function<void(Duration)>& set, const std::string& help) {
  const auto convert = [set](double seconds) {
    set(std::chrono::duration_cast<Duration>(std::chrono::duration<double>(seconds)));
  };
  return app.add_option_function<double>(name, convert, help)
      ->type_name("SECONDS")
      ->check(CLI::Range(0.0, kLongestTimeout).description(""));
}

void add_deadline(CLI::App& app, NodeOptions& node) {
  app.add_option_function<uint32_t>("--slurm-end-time",
                                    [&node](uint32_t seconds) {
                                      if (!node.deadline)
                                        node.deadline = Stamp(std::chrono::seconds(seconds));
                                    })
      ->envname("SLURM_JOB_END_TIME")
      ->group("");
  // As `warren run` passes it on, so that a restart does not put it off.
  app.add_option_function<int64_t>("--end-time",
                                   [&node](int64_t stamp) { node.deadline = stamp_from(stamp); })
      ->group("");
  add_seconds(
      app, "--deadline",
      [&node](Duration left) { node.deadline = std::chrono::system_clock::now() + left; },
      "Slow writers so that all has drained this long from now [the job's time limit]");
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
  add_choice(
      app, "--fsync", {"global", "stage"},
      [&node](const std::string& word) { node.sync_to_stage = word == "stage"; },
      "Where data is durable when fsync returns [global]");
  add_choice(
      app, "--redundancy", {"single", "partner"},
      [&node](const std::string& word) { node.wants_partner = word == "partner"; },
      "Whether undrained data is copied to another node [single]");
  app.add_option("--failure-group", node.failure_group,
                 "What this node fails together with [its host]")
      ->type_name("NAME");
  add_choice(
      app, "--stage-scope", {"auto", "local", "shared"},
      [&node](const std::string& word) {
        if (word != "auto") node.stage_is_shared = word == "shared";
      },
      "Whether other hosts use the same --stage storage [auto]");
  add_layout_options(app, node.view);
  add_deadline(app, node);
  app.add_flag("--allow-other", node.allow_other,
               "Let other users into the mount, as its modes allow");
}

CLI::App& add_command(CLI::App& app, Command& chosen, const std::string& name,
                      const std::string& help, const Command& command) {
  return *app.add_subcommand(name, help)->callback([&chosen, command] { chosen = command; });
}

namespace {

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
  app.add_flag("--preload", arguments->preload,
               "Take the command's reads and writes past the kernel");
  add_node_options(app, arguments->node);
  add_directive_options(app, arguments->directives);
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
  add_path(app, "--nodemaps", arguments->nodemaps, "A configuration with [nodemap.NAME] tables",
           "FILE");
  add_daemon_options(app, arguments->daemon);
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
  add_seconds(
      app, "--connect-timeout", [&node](Duration timeout) { node.connect_timeout = timeout; },
      "How long to wait for the coordinator [30]");
  add_node_options(app, node);
  add_daemon_options(app, arguments->daemon);
}

void add_recovery(CLI::App& parent, Command& chosen) {
  const auto arguments = std::make_shared<RecoverArguments>();
  add_global(
      add_command(parent, chosen, "jobs", "List the jobs that are running or ended undrained",
                  [arguments] { return jobs_command(arguments->global); }),
      arguments->global);
  CLI::App& app = add_command(parent, chosen, "recover", "Finish the drain of a job that has died",
                              [arguments] { return recover_command(*arguments); });
  add_global(app, arguments->global);
  app.add_option("--job", arguments->job, "The job's name")->type_name("ID")->required();
  const auto set_stages = [arguments](const std::vector<std::string>& stages) {
    arguments->stages.assign(stages.begin(), stages.end());
  };
  app.add_option_function<std::vector<std::string>>(
         "--stage", set_stages, "What nodes were given as --stage [$TMPDIR/warren-UID]")
      ->type_name("DIR");
  add_path(app, "--state", arguments->state,
           "What the coordinator was given as --state [looked for]");
  add_path(app, "--to", arguments->to, "Save the unpublished files here, and change nothing else");
  app.add_flag("--skip-lost", arguments->skip_lost, "Go on past data that is lost");
  app.add_flag("--dry-run", arguments->dry_run, "Only report");
}

void add_controls(CLI::App& parent, Command& chosen) {
  struct Arguments : StatusArguments {
    std::optional<Duration> timeout;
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
  CLI::App& drain = add("drain", "Wait until all that the job has written is on global",
                        [given] { return drain_command(given->mountpoint, given->timeout); });
  add_seconds(
      drain, "--timeout", [given](Duration timeout) { given->timeout = timeout; },
      "Fail after this long");
  add("unmount", "Drain, unmount and leave the job",
      [given] { return unmount_command(given->mountpoint); });
  add("declare-dead", "Let the job go on without a node that is lost",
      [given] { return declare_dead_command(given->mountpoint, given->node); })
      .add_option("NODE", given->node, "The lost node's name")
      ->required();
}

void add_commands(CLI::App& app, Command& chosen, const std::vector<std::string>& command) {
  add_run(app, chosen, command);
  const auto key = std::make_shared<Path>();
  add_path(add_command(app, chosen, "keygen", "Make a key for a job",
                       [key] { return keygen_command(*key); }),
           "FILE", *key, "Where to write it", "")
      ->required();
  add_coordinator(app, chosen);
  add_mount(app, chosen);
  add_layout_commands(app, chosen);
  add_controls(app, chosen);
  add_recovery(app, chosen);
  add_copy_commands(app, chosen);
  add_site_commands(app, chosen);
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
  add_commands(app, chosen, {dashes == end ? end : dashes + 1, end});
  make_configurable(app, [&chosen](CLI::App& scratch) { add_commands(scratch, chosen, {}); });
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
    warren::ServiceManager::failed({EIO, error.what()});
    return EXIT_FAILURE;
  }
}

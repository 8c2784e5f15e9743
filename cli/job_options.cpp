// The options of the commands that run, control and recover a job.
#include <sys/stat.h>

#include "cli/control/commands.h"
#include "cli/job/commands.h"
#include "cli/monitoring/commands.h"
#include "cli/recovery/commands.h"
#include "command_groups.h"
#include "warren/private_directory.h"

namespace warren {
namespace {

void add_membership(CLI::App& app, std::string& job, Path& key, int& supervisor) {
  add_job(app, job);
  add_path(app, "--key", key, "The job's key, from `warren keygen`", "FILE")->required();
  app.add_option("--supervisor", supervisor)->group("");  // A socket to `warren run`.
}

void add_deadline(CLI::App& app, NodeOptions& node) {
  const auto end_by = [&node](Stamp time) {
    node.deadline = std::min(time, node.deadline.value_or(time));
  };
  app.add_option_function<uint32_t>(
         "--slurm-end-time",
         [end_by](uint32_t seconds) { end_by(Stamp(std::chrono::seconds(seconds))); })
      ->envname("SLURM_JOB_END_TIME")
      ->group("");
  // As `warren run` passes it on, so that a restart does not put it off.
  app.add_option_function<int64_t>("--end-time",
                                   [&node](int64_t stamp) { node.deadline = stamp_from(stamp); })
      ->group("");
  add_seconds(
      app, "--deadline",
      [end_by](Duration left) { end_by(std::chrono::system_clock::now() + left); },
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
  add_choice(
      app, "--layout", {"shared", "per-node"},
      [&node](const std::string& word) { node.view.set_per_node(word == "per-node"); },
      "Whether each node has a directory of global to itself [shared]");
  // Read here, because a node clears its own.
  node.view.set_umask(::umask(0));
  ::umask(node.view.umask());
  add_deadline(app, node);
  app.add_flag("--allow-other", node.allow_other,
               "Let other users into the mount, as its modes allow");
}

// Call it after `--key` and the endpoint's option have been added.
void add_daemon_options(CLI::App& app, DaemonOptions& options) {
  const auto meet_on_global = [&app, &options] {
    if (app.count("--key") > 0) throw CLI::ExcludesError("--key", "--rendezvous");
    options.rendezvous = true;
    for (const char* name : {"--key", "--listen", "--coordinator"}) {
      if (CLI::Option* option = app.get_option_no_throw(name)) option->required(false);
    }
  };
  app.add_flag_callback(
      "--rendezvous", meet_on_global,
      "Share a new key and the endpoint through global, in place of those options");
  add_seconds(
      app, "--stop-patience", [&options](Duration patience) { options.stop_patience = patience; },
      "Under systemd, how long a stop may last after the drain's last progress [300]");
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
  // For a scratch.
  app.add_option_function<uint64_t>("--quota",
                                    [&node](uint64_t bytes) { node.view.set_quota(bytes); })
      ->group("");
  add_daemon_options(app, arguments->daemon);
}

}  // namespace

void add_run_command(CLI::App& parent, Command& chosen, const std::vector<std::string>& command) {
  const auto arguments = std::make_shared<RunArguments>(RunArguments{.command = command});
  CLI::App& app =
      add_command(parent, chosen, "run", "Run a command on a mount of its own, then drain",
                  [arguments] { return run_command(*arguments); });
  add_global(app, arguments->global);
  add_path(app, "--mount", arguments->mount, "Where to mount, which may be global itself");
  add_local_nodes(app, arguments->local_nodes);
  app.add_option("--job", arguments->node.job, "The job's name [the launcher's, or a new one]")
      ->type_name("ID");
  app.add_option("--listen", arguments->listen, "The coordinator's endpoint [any port]")
      ->type_name("tcp://HOST:PORT");
  app.add_flag("--preload", arguments->preload,
               "Take the command's reads and writes past the kernel");
  add_node_options(app, arguments->node);
  add_directive_options(app, arguments->directives);
  app.footer(
      "After the options: -- COMMAND [ARGUMENT...]\nIt finds the mount in $WARREN_MOUNT, and "
      "starts in it if it is started under global.");
  app.parse_complete_callback([command] {
    if (command.empty()) throw CLI::RequiredError("-- COMMAND");
  });
}

void add_daemon_commands(CLI::App& app, Command& chosen) {
  const auto key = std::make_shared<Path>();
  add_path(add_command(app, chosen, "keygen", "Make a key for a job",
                       [key] { return keygen_command(*key); }),
           "FILE", *key, "Where to write it", "")
      ->required();
  add_coordinator(app, chosen);
  add_mount(app, chosen);
}

void add_control_commands(CLI::App& parent, Command& chosen) {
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

void add_recovery_commands(CLI::App& parent, Command& chosen) {
  const auto arguments = std::make_shared<RecoverArguments>();
  add_global(
      add_command(parent, chosen, "jobs", "List the jobs that are running or ended undrained",
                  [arguments] { return jobs_command(arguments->global); }),
      arguments->global);
  CLI::App& app = add_command(parent, chosen, "recover", "Finish the drain of a job that has died",
                              [arguments] { return recover_command(*arguments); });
  add_global(app, arguments->global);
  add_job(app, arguments->job);
  add_paths(app, "--stage", arguments->stages,
            "Where the nodes' stages are [where the journal says]");
  add_path(app, "--state", arguments->state,
           "What the coordinator was given as --state [looked for]");
  add_path(app, "--to", arguments->to, "Save the unpublished files here, and change nothing else");
  app.add_flag("--skip-lost", arguments->skip_lost, "Go on past data that is lost");
  app.add_flag("--dry-run", arguments->dry_run, "Only report");
}

}  // namespace warren

// The options of the commands for a site's admins.
#include <fmt/format.h>

#include "cli/monitoring/commands.h"
#include "cli/service/commands.h"
#include "command_groups.h"
#include "config.h"
#include "manual.h"
#include "warren/private_directory.h"

namespace warren {
namespace {

void add_start_options(CLI::App& app, ServiceArguments& given) {
  app.add_option("--user", given.user, "Whose job it is")->type_name("NAME|UID")->required();
  app.add_option("--group", given.group, "The job's group [the user's]")->type_name("GID");
  add_global(app, given.global);
  app.add_option("--job", given.job, "The job's name on global [NAME]")->type_name("ID");
  add_path(app, "--stage", given.stage, "Where writes wait on this host [/var/lib/warren]");
  app.add_option("--node", given.node, "This host's name in the job [its own]")->type_name("NAME");
  app.add_option("--hosts", given.hosts, "All hosts of the job, the coordinator's first [this one]")
      ->type_name("NAME");
  app.add_flag("--confine", given.confine, "Admit nodes only from the addresses of those hosts");
  app.add_option_function<std::string>(
         "--request", [&given](const std::string& text) { given.request = text; },
         "The user's words. Nothing is started unless they ask for warren")
      ->type_name("TEXT");
  add_paths(app, "--allow", given.policy.roots, "Where a request may have its global [anywhere]");
  app.add_option("--user-options", given.policy.options,
                 fmt::format("The options that a request may set [{}]",
                             fmt::join(given.policy.options, " ")))
      ->type_name("OPTION");
  add_path(app, "--dw-script", given.script,
           "A job script with #DW directives in its header, or - for standard input", "FILE");
}

void add_service(CLI::App& parent, Command& chosen) {
  struct Arguments : ServiceArguments {
    Path note;
  };
  const auto given = std::make_shared<Arguments>();
  CLI::App& family =
      *parent.add_subcommand("service", "Run this host's part of a user's job under systemd");
  family.require_subcommand(1);
  const auto add = [&](const std::string& name, const std::string& help,
                       const Command& command) -> CLI::App& {
    CLI::App& app = add_command(family, chosen, name, help, command);
    app.add_option("NAME", given->name, "Of the units, and of the directory in /run/warren")
        ->required();
    return app;
  };
  add_start_options(add("start", "Start the job's units, and wait for its mount",
                        [given, &family] {
                          given->config = config_in_use(*family.get_subcommand("start"));
                          return service_start_command(*given);
                        }),
                    *given);
  add("env", "Print the job's variables, or fail with the reason why it has no mount",
      [given] { return service_env_command(given->name); });
  add_path(add("stop", "Drain and stop the job's units, or fail and keep its stage",
               [given] { return service_stop_command(given->name, given->note); }),
           "--note", given->note, "After a failure, tell the user in this new file", "FILE");
}

void add_doctor(CLI::App& parent, Command& chosen) {
  const auto given = std::make_shared<DoctorArguments>(DoctorArguments{.stage = default_stage()});
  CLI::App& app = add_command(parent, chosen, "doctor",
                              "Check that you can use warren here, and say how to fix it",
                              [given] { return doctor_command(*given); });
  add_global(app, given->global)->required(false);
  add_path(app, "--stage", given->stage, "Where writes would wait [$TMPDIR/warren-UID]");
  add_size(
      app, "--capacity", [given](Size size) { given->capacity = size; },
      "The room that the stage should have");
  app.add_flag("--json", given->json, "Print one JSON array");
}

void add_generate(CLI::App& parent, Command& chosen) {
  const auto kind = std::make_shared<std::string>();
  add_command(parent, chosen, "generate", "Print the man page, or the completion for bash",
              [kind, &parent] {
                fmt::print("{}", *kind == "man" ? man_page(parent) : bash_completion(parent));
                return EXIT_SUCCESS;
              })
      .add_option("WHAT", *kind, "man or completion")
      ->check(CLI::IsMember({"man", "completion"}))
      ->required();
}

}  // namespace

void add_site_commands(CLI::App& app, Command& chosen) {
  add_service(app, chosen);
  add_doctor(app, chosen);
  const auto output = std::make_shared<Path>();
  add_path(add_command(app, chosen, "metrics", "Print this host's mounts' figures for Prometheus",
                       [output] { return metrics_command(*output); }),
           "--output", *output, "Replace this file instead", "FILE");
  add_generate(app, chosen);
}

}  // namespace warren

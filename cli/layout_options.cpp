// The options of `warren dw` and `warren nodemap`.
#include "cli/dw/commands.h"
#include "cli/nodemap/commands.h"
#include "command_groups.h"

namespace warren {
namespace {

using Verb = pb::NodemapCommand;

void add_dw(CLI::App& parent, Command& chosen) {
  using Step = DwArguments::Step;
  const auto given = std::make_shared<DwArguments>();
  CLI::App& dw = *parent.add_subcommand("dw", "Carry out #DW directives step by step, as hooks do");
  dw.require_subcommand(1);
  const auto add = [&](const std::string& name, Step step, const std::string& help) -> CLI::App& {
    CLI::App& app = *dw.add_subcommand(name, help)->callback([&chosen, given, step] {
      given->step = step;
      chosen = [given] { return dw_command(*given); };
    });
    add_global(app, given->place.global)->required(step == Step::set_up || step == Step::tear_down);
    app.add_option("--user", given->user, "Become this user first [for root, the job's]")
        ->type_name("NAME|UID");
    if (step == Step::check || step == Step::set_up) {
      add_directive_options(app, given->sources);
      add_path(app, "SCRIPT", given->sources.script, "The same as --dw-script", "")
          ->excludes("--dw-script");
    }
    if (step == Step::check) return app;
    add_job(app, given->place.job);
    add_path(app, "--stage", given->place.stage,
             "Where this host's scratch goes [$TMPDIR/warren-UID]");
    app.add_option("--node", given->place.host, "This host's name in the job [its own]")
        ->type_name("NAME");
    return app;
  };
  add("check", Step::check, "Print the directives, or say what is wrong with them");
  CLI::App& setup = add("setup", Step::set_up, "Mount this host's scratch, and copy in");
  add_local_nodes(setup, given->local_nodes);
  setup.add_option("--listen", given->listen, "Where other hosts reach a shared scratch")
      ->type_name("tcp://HOST:*");
  add("env", Step::environment, "Print the job's variables, as NAME=VALUE")
      .add_flag("--export", given->as_exports, "Start each line as Slurm's TaskProlog must");
  add("teardown", Step::tear_down, "Unmount, copy out, and delete the scratch")
      .add_flag("--discard", given->discard, "Copy nothing out");
}

// Each argument may be given by its position, or by the option that lctl has for it.
class NodemapOptions {
 public:
  using Output = NodemapArguments::Output;

  NodemapOptions(CLI::App& parent, Command& chosen)
      : family_(*parent.add_subcommand("nodemap", "Show or change what a job's nodes may do")),
        chosen_(chosen) {
    family_.require_subcommand(1);
    family_.add_option("--job", given_->job, "The job, whose coordinator is on this host")
        ->type_name("ID");
    add_path(family_, "--state", given_->state, "As the coordinator was given it");
    family_.add_option("--user", given_->user, "The job's user, for root")->type_name("NAME|UID");
    add_path(family_, "--nodemaps", given_->file, "Look at this file instead of a job", "FILE")
        ->excludes("--job");
    add_changes();
    add_queries();
  }

 private:
  CLI::App& add(const std::string& name, Verb::Verb verb, Output output, const std::string& help) {
    CLI::App& app = *family_.add_subcommand(name, help)->fallthrough();
    if (std::string lustre = name; name.find('-') != std::string::npos) {
      std::replace(lustre.begin(), lustre.end(), '-', '_');
      app.alias(lustre);
    }
    return *app.callback([&chosen = chosen_, given = given_, verb, output] {
      given->command.set_verb(verb);
      given->output = output;
      chosen = [given] { return nodemap_command(*given); };
    });
  }

  CLI::App& add_change(const std::string& name, Verb::Verb verb, const std::string& help) {
    CLI::App& app = add(name, verb, Output::nothing, help);
    add_name(app)->required();
    return app;
  }

  CLI::Option* add_name(CLI::App& app) {
    return app.add_option("NAME,--name", *given_->command.mutable_name(), "The nodemap");
  }

  void add_value(CLI::App& app, const std::string& name, const std::string& help) {
    app.add_option(name, *given_->command.mutable_value(), help)->required();
  }

  void add_changes() {
    CLI::App& create = add_change("add", Verb::ADD, "Make a dynamic nodemap");
    create.alias("new")->add_flag("-d,--dynamic")->group("");
    add_value(create, "-p,--parent", "The nodemap that it inherits from, which may be default");
    add_change("del", Verb::REMOVE, "Delete a dynamic nodemap and its descendants");
    const std::string range = "Such as 10.0.2.0/23 or 10.0.[2-3].[0-255]@tcp";
    add_value(add_change("add-range", Verb::ADD_RANGE, "Give it addresses"), "RANGE,--range",
              range);
    add_value(add_change("del-range", Verb::REMOVE_RANGE, "Take addresses from it"),
              "RANGE,--range", range);
    CLI::App& modify = add_change("modify", Verb::MODIFY, "Set one of its properties");
    modify.add_option("PROPERTY,--property", *given_->command.mutable_key(), "Or PROPERTY=VALUE")
        ->required();
    modify.add_option("VALUE,--value", *given_->command.mutable_value());
    for (CLI::App* app :
         {&add_change("add-idmap", Verb::ADD_IDMAP, "Restore an inherited mapping"),
          &add_change("del-idmap", Verb::REMOVE_IDMAP, "Remove a mapping of ids")}) {
      app->add_option("TYPE,--idtype", *given_->command.mutable_key(), "uid or gid")->required();
      add_value(*app, "MAPPING,--idmap", "CLIENT[-LAST]:GLOBAL[-LAST]");
    }
  }

  void add_queries() {
    const std::string address = "A node's IP address";
    add("tree", Verb::LIST, Output::tree, "Show all nodemaps, and what each changes");
    add_name(add("info", Verb::LIST, Output::properties, "Show all properties of a nodemap"));
    add_value(add("test-nid", Verb::CLASSIFY, Output::name, "Name the nodemap of an address"),
              "ADDRESS,--nid", address);
    CLI::App& id = add("test-id", Verb::CLASSIFY, Output::id, "Say what a node's id is on global");
    add_value(id, "ADDRESS,--nid", address);
    id.add_option("TYPE,--idtype", given_->id_type, "uid or gid")->required();
    id.add_option("ID,--id", given_->id, "On the node")->required();
  }

  CLI::App& family_;
  Command& chosen_;
  std::shared_ptr<NodemapArguments> given_ = std::make_shared<NodemapArguments>();
};

}  // namespace

void add_directive_options(CLI::App& command, DirectiveSources& sources) {
  command.add_option("--dw", sources.text, "#DW directives: scratch space, and copies in and out")
      ->type_name("TEXT")
      ->multi_option_policy(CLI::MultiOptionPolicy::Join);
  add_path(command, "--dw-script", sources.script,
           "A job script with #DW directives in its header, or - for standard input", "FILE");
}

void add_layout_commands(CLI::App& app, Command& chosen) {
  add_dw(app, chosen);
  const NodemapOptions nodemap(app, chosen);
}

}  // namespace warren

#include "config.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/strip.h>
#include <fmt/format.h>

#include <CLI/CLI.hpp>

#include "config_file.h"
#include "warren/text.h"

namespace warren {
namespace {

constexpr std::string_view kDefaults = "defaults";

// The commands that take `--global`, by the name of their table: their first word.
using Commands = std::multimap<std::string, CLI::App*, std::less<>>;

Commands configurable_commands(CLI::App& app) {
  Commands found;
  for (CLI::App* command : app.get_subcommands({})) {
    std::vector<CLI::App*> family = command->get_subcommands({});
    family.push_back(command);
    for (CLI::App* member : family) {
      if (member->get_option_no_throw("--global") != nullptr)
        found.emplace(command->get_name(), member);
    }
  }
  found.erase(std::string(kNodemapTable));
  return found;
}

CLI::Option* option_for(CLI::App& command, std::string_view key) {
  CLI::Option* option = command.get_option_no_throw(fmt::format("--{}", key));
  const bool is_hidden = option == nullptr || option->get_group().empty();
  return is_hidden || option == command.get_help_ptr() || key == "config" ? nullptr : option;
}

// What the command line would say.
std::string as_word(const CLI::Option& option, const toml::node& value) {
  if (option.get_expected_min() == 0) {
    if (!value.is_boolean()) fail(EINVAL, "write true or false, without quotes");
    return *value.value<bool>() ? "true" : "false";
  }
  if (!value.is_string() && !value.is_number()) fail(EINVAL, "write one string or number");
  std::string word = value.is_string()    ? *value.value<std::string>()
                     : value.is_integer() ? std::to_string(*value.value<int64_t>())
                                          : fmt::to_string(*value.value<double>());
  if (word.empty() || word.find('\0') != std::string::npos)
    fail(EINVAL, "it is empty or holds a NUL");
  const std::string type = option.get_type_name();
  if ((type == "DIR" || type == "FILE") && !word.starts_with('/'))
    fail(EINVAL, quote(word) + " is not an absolute path");
  return word;
}

void set_option(CLI::Option& option, const toml::node& value) {
  option.clear();
  if (value.is_array() && option.get_items_expected_max() > 1) {
    for (const toml::node& item : *value.as_array()) option.add_result(as_word(option, item));
  } else {
    option.add_result(as_word(option, value));
  }
  try {
    if (!option.empty()) option.run_callback();
  } catch (const CLI::ParseError& error) {
    fail(EINVAL, std::string(absl::StripPrefix(error.what(), option.get_name() + ": ")));
  }
}

// Tries a file on commands that will not run, so that a mistake shows whichever one does.
class Checker {
 public:
  Checker(const ConfigFile& file, CLI::App& scratch)
      : file_(file), commands_(configurable_commands(scratch)) {}

  void check() const {
    for (const auto& [name, table] : file_.root()) {
      const bool holds_options = name == kDefaults || commands_.contains(name.str());
      if (!table.is_table() || (!holds_options && name != kNodemapTable)) {
        file_.refuse(name.source(),
                     fmt::format("{} is not one of the tables {}, and every key belongs in one",
                                 quote(name.str()), table_names()));
      }
      if (!holds_options) continue;
      for (const auto& [key, value] : *table.as_table()) check(name.str(), key, value);
    }
  }

 private:
  std::string table_names() const {
    std::set<std::string_view> names{kDefaults, kNodemapTable};
    for (const auto& [name, command] : commands_) names.insert(name);
    return fmt::format("[{}]", fmt::join(names, "], ["));
  }

  // [defaults] describes jobs. It cannot hold a decision such as recover's `skip-lost`.
  std::vector<CLI::Option*> options_for(std::string_view table, std::string_view key) const {
    std::vector<CLI::Option*> options;
    bool is_known = false;
    for (const auto& [name, command] : commands_) {
      CLI::Option* option = option_for(*command, key);
      if (option == nullptr || (table != kDefaults && table != name)) continue;
      options.push_back(option);
      is_known =
          is_known || table == name || name == "run" || name == "mount" || name == "coordinator";
    }
    if (!is_known) options.clear();
    return options;
  }

  std::string advice(std::string_view table, std::string_view key) const {
    const std::string tidy = absl::StrReplaceAll(
        absl::AsciiStrToLower(absl::StripPrefix(std::string(key), "--")), {{"_", "-"}});
    if (!options_for(table, tidy).empty()) return "write " + tidy;
    return fmt::format("its keys are the long options of `warren {}`",
                       table == kDefaults ? "run`, `mount` and `coordinator" : table);
  }

  void check(std::string_view table, const toml::key& key, const toml::node& value) const {
    const std::vector<CLI::Option*> options = options_for(table, key.str());
    if (options.empty()) {
      file_.refuse(key.source(), fmt::format("unknown key {} in [{}]; {}", quote(key.str()), table,
                                             advice(table, key.str())));
    }
    for (CLI::Option* option : options) {
      if (const auto set = attempt([&] { set_option(*option, value); }); !set) {
        file_.refuse(value.source(),
                     fmt::format("bad value for {}: {}", key.str(), set.error().message));
      }
    }
  }

  const ConfigFile& file_;
  Commands commands_;
};

void fill_in(CLI::App& command, std::string_view own_table, const ConfigFile& file) {
  const auto supply = [&](std::string_view key, const toml::node& value) {
    CLI::Option* option = option_for(command, key);
    if (option != nullptr && option->empty()) set_option(*option, value);
  };
  for (const std::string_view name : {own_table, kDefaults}) {
    const toml::table* table = file.root()[name].as_table();
    if (table == nullptr) continue;
    for (const auto& [key, value] : *table) supply(key.str(), value);
  }
  // Whoever takes `--nodemaps FILE` reads these tables from there, with ConfigFile.
  if (file.root().contains(kNodemapTable)) supply("nodemaps", toml::value(file.path().native()));
}

}  // namespace

Path config_in_use(const CLI::App& command) {
  const CLI::results_t& given = command.get_option("--config")->results();
  if (!given.empty() && !given.back().empty()) return given.back();
  std::error_code unreachable;
  return std::filesystem::exists(kSiteConfig, unreachable) ? kSiteConfig : "/dev/null";
}

void make_configurable(CLI::App& app, const std::function<void(CLI::App&)>& define) {
  for (const auto& entry : configurable_commands(app)) {
    const auto load = [define, table = entry.first, command = entry.second](const std::string&) {
      if (!command->parsed() || !command->get_help_ptr()->empty()) return;
      const ConfigFile file(config_in_use(*command));
      if (file.root().empty()) return;
      CLI::App scratch;
      define(scratch);
      Checker(file, scratch).check();
      fill_in(*command, table, file);
    };
    // Forced, it runs after the environment is read and before required options are missed.
    entry.second
        ->add_option_function<std::string>(
            "--config", load, fmt::format("Defaults for these options [{}]", kSiteConfig))
        ->type_name("FILE")
        ->envname("WARREN_CONFIG")
        ->force_callback();
  }
}

}  // namespace warren

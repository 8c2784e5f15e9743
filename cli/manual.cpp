#include "manual.h"

#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <fmt/format.h>

#include <CLI/CLI.hpp>

#include "config_file.h"

namespace warren {
namespace {

std::vector<const CLI::App*> commands_of(const CLI::App& app) {
  return app.get_subcommands([](const CLI::App* one) { return !one->get_group().empty(); });
}

std::vector<const CLI::Option*> options_of(const CLI::App& app) {
  return app.get_options([](const CLI::Option* one) { return !one->get_group().empty(); });
}

// Calls `visit` with each command and the words that name it, the program's own first.
void walk(const CLI::App& app, const std::string& words,
          const std::function<void(const CLI::App&, const std::string&)>& visit) {
  visit(app, words);
  for (const CLI::App* command : commands_of(app))
    walk(*command, words + " " + command->get_name(), visit);
}

// CLI11 describes a choice as ":{a,b}", and a range as "UINT:INT in [1 - 2]".
std::string choices_of(const CLI::Option& option) {
  const std::string type = option.get_type_name();
  const size_t brace = type.find('{');
  return brace == std::string::npos ? "" : type.substr(brace + 1, type.find('}') - brace - 1);
}

std::string value_name(const CLI::Option& option) {
  if (const std::string choices = choices_of(option); !choices.empty())
    return absl::StrReplaceAll(choices, {{",", "|"}});
  const std::string type = option.get_type_name();
  if (option.get_expected_min() == 0) return "";
  return type.find("INT") == std::string::npos || type.find("POINT") != std::string::npos ? type
                                                                                          : "N";
}

std::string roff(const std::string& text) {
  return "\\&" + absl::StrReplaceAll(
                     text, {{"\\", "\\e"}, {"-", "\\-"}, {"`", "\\(ga"}, {"\n", "\n.br\n\\&"}});
}

std::string man_section(const CLI::App& command, const std::string& words) {
  std::string synopsis = words;
  std::string items;
  for (const CLI::Option* option : options_of(command)) {
    if (option == command.get_help_ptr()) continue;
    const bool positional = option->get_positional();
    const std::string name = option->get_name(positional, !positional);
    const std::string value = positional ? "" : value_name(*option);
    const std::string both = value.empty() ? name : name + " " + value;
    if (option->get_required() || positional)
      synopsis += option->get_required() ? " " + both : " [" + both + "]";
    items += fmt::format(".TP\n\\fB{}\\fR \\fI{}\\fR\n{}\n", roff(name), roff(value),
                         roff(option->get_description()));
  }
  std::string text =
      fmt::format(".SS {}\n{}.\n{}", roff(synopsis), roff(command.get_description()), items);
  if (!command.get_footer().empty()) text += fmt::format(".PP\n{}\n", roff(command.get_footer()));
  return text;
}

// How to complete an option's value: arguments for compgen, or none to offer nothing.
std::string completer_of(const CLI::Option& option) {
  if (const std::string choices = choices_of(option); !choices.empty())
    return fmt::format("-W '{}'", absl::StrReplaceAll(choices, {{",", " "}}));
  const std::string type = option.get_type_name();
  return type == "DIR" ? "-d" : type == "FILE" ? "-f" : "-W ''";
}

// CLI11's own would show its validators, as in "UINT:INT in [1 - 256]".
class HelpFormatter final : public CLI::Formatter {
  std::string make_option_opts(const CLI::Option* option) const override {
    if (option->get_positional() && !option->nonpositional()) return "";
    const std::string value = value_name(*option);
    return (value.empty() ? "" : " " + value) + (option->get_required() ? " (required)" : "");
  }
};

constexpr const char* kManPage = R"(.TH WARREN 1 "" "{version}" "User Commands"
.nh
.ad l
.SH NAME
warren \- a per\-job overlay filesystem for clusters
.SH SYNOPSIS
\fBwarren\fR \fICOMMAND\fR [\fIOPTION\fR...]
.SH DESCRIPTION
{description}
.PP
The shared directory is called \fIglobal\fR, and a node's local store its \fIstage\fR.
Sizes read as 512M, 10GiB or 1.5TB.
Defaults are in square brackets.
Every command takes \fB\-\-help\fR.
.SH COMMANDS
{commands}.SH EXIT STATUS
0 for success, 1 for a failure, and 2 for a bad command line.
\fBrun\fR exits with its command's status, or with 1 if anything is undrained or lost.
.SH FILES
.TP
.I {config}
The site's defaults.
.TP
.I /usr/share/doc/warren/
The manual: guarantees, recovery, configuration and deployment.
)";

constexpr const char* kCompletion = R"sh(# Completion for warren, from `warren generate completion`.
_warren() {{
  local current=${{COMP_WORDS[COMP_CWORD]}} previous=${{COMP_WORDS[COMP_CWORD - 1]}}
  local command=warren word how=(-f)
  local -A commands=(
{commands}  )
  local -A options=(
{options}  )
  for word in "${{COMP_WORDS[@]:1:COMP_CWORD-1}}"; do
    [[ $word == -- ]] && command=- && break
    [[ " ${{commands[$command]-}} " == *" $word "* ]] && command+=" $word"
  done
  if [[ $current == -* ]]; then
    how=(-W "${{options[$command]-}}")
  elif [[ ${{commands[$command]-}} ]]; then
    how=(-W "${{commands[$command]}}")
  fi
  case "$command $previous" in
{values}  esac
  [[ ${{how[0]}} == -W ]] || compopt -o filenames 2>/dev/null
  mapfile -t COMPREPLY < <(compgen "${{how[@]}}" -- "$current")
}}
complete -F _warren warren
)sh";

}  // namespace

void use_plain_help(CLI::App& app) { app.formatter(std::make_shared<HelpFormatter>()); }

std::string man_page(const CLI::App& app) {
  std::string commands;
  walk(app, app.get_name(), [&](const CLI::App& command, const std::string& words) {
    if (&command != &app) commands += man_section(command, words);
  });
  return fmt::format(fmt::runtime(kManPage), fmt::arg("version", app.version()),
                     fmt::arg("description", roff(app.get_description())),
                     fmt::arg("commands", commands), fmt::arg("config", kSiteConfig));
}

std::string bash_completion(const CLI::App& app) {
  std::string commands;
  std::string options;
  std::string values;
  walk(app, app.get_name(), [&](const CLI::App& command, const std::string& words) {
    std::vector<std::string> names;
    for (const CLI::App* inner : commands_of(command)) names.push_back(inner->get_name());
    if (!names.empty()) commands += fmt::format("    ['{}']='{}'\n", words, fmt::join(names, " "));
    names.clear();
    for (const CLI::Option* option : options_of(command)) {
      for (const std::string& name : option->get_lnames()) {
        names.push_back("--" + name);
        if (option->get_expected_min() == 0) continue;
        values += fmt::format("    '{} --{}') how=({}) ;;\n", words, name, completer_of(*option));
      }
    }
    options += fmt::format("    ['{}']='{}'\n", words, fmt::join(names, " "));
  });
  return fmt::format(fmt::runtime(kCompletion), fmt::arg("commands", commands),
                     fmt::arg("options", options), fmt::arg("values", values));
}

}  // namespace warren

#include "directives.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>
#include <fmt/format.h>

#include <map>

#include "warren/global_dir.h"
#include "warren/text.h"

namespace warren {
namespace {

using Strings = std::vector<std::string>;

constexpr const char* kPrefix = "#DW";
constexpr const char* kJobVariable = "$DW_JOB_";
constexpr size_t kMostDirectives = 256;
constexpr size_t kMostScratches = 16;
constexpr size_t kLongestDirective = 8192;
constexpr size_t kLongestName = 63;

Strings words_of(const std::string& line) {
  return absl::StrSplit(line, absl::ByAnyChar(" \t\r"), absl::SkipEmpty());
}

bool is_one_of(const std::string& word, const Strings& words) {
  return std::find(words.begin(), words.end(), word) != words.end();
}

[[noreturn]] void refuse(const DirectiveLine& line, std::string_view problem, int errnum = EINVAL) {
  fail(errnum, fmt::format("{}: {}", line.where, problem));
}

void add_line(DirectiveLines& lines, std::string where) {
  lines.push_back({std::move(where), {}});
  if (lines.size() > kMostDirectives)
    refuse(lines.back(), fmt::format("a job may have at most {} directives", kMostDirectives));
}

void add_word(DirectiveLine& line, const std::string& word) {
  line.text += (line.text.empty() ? "" : " ") + word;
  if (line.text.size() > kLongestDirective)
    refuse(line, fmt::format("a directive may have at most {} bytes", kLongestDirective));
}

// Returns whether a backslash continues the directive on the next line.
bool add_words(DirectiveLine& line, Strings words) {
  const bool continues = !words.empty() && words.back().ends_with('\\');
  if (continues) words.back().pop_back();
  for (const std::string& word : words) {
    if (!word.empty()) add_word(line, word);
  }
  return continues;
}

// "#dw jobdw" and "#DWjobdw" are comments, but were not meant to be.
bool is_misspelt(const std::string& line) {
  const std::string packed = absl::AsciiStrToLower(absl::StrJoin(words_of(line), ""));
  return !line.starts_with("# ") && !line.starts_with("#\t") &&
         (packed.starts_with("#dwjobdw") || packed.starts_with("#dwcopy_"));
}

// A directive's command and its KEY=VALUE words.
class Arguments {
 public:
  Arguments(const DirectiveLine& line, const Strings& words, const Strings& required,
            const Strings& unsupported) {
    for (const std::string& word : std::span(words).subspan(1)) {
      const auto [key, value] =
          std::pair<std::string, std::string>(absl::StrSplit(word, absl::MaxSplits('=', 1)));
      if (is_one_of(key, unsupported))
        refuse(line, fmt::format("{}= is not supported; leave it out", key), EOPNOTSUPP);
      if (!is_one_of(key, required)) {
        refuse(line, fmt::format("{} does not take {}; it takes {}=, in lower case, and values "
                                 "cannot hold spaces or be quoted",
                                 words[0], quote(key), absl::StrJoin(required, "=, ")));
      }
      if (value.empty()) refuse(line, fmt::format("{0} has no value; write {0}=VALUE", key));
      if (!values_.emplace(key, value).second) refuse(line, key + "= is given twice");
    }
    for (const std::string& key : required) {
      if (!values_.contains(key)) refuse(line, fmt::format("{} needs {}=", words[0], key));
    }
  }

  const std::string& operator[](const std::string& key) const { return values_.at(key); }

 private:
  std::map<std::string, std::string> values_;
};

Size parse_capacity(const DirectiveLine& line, const std::string& text) {
  const size_t digits = std::min(text.find_first_not_of("0123456789"), text.size());
  const auto size = attempt([&] { return parse_size(text); });
  if (!is_one_of(text.substr(digits), {"KB", "MB", "GB", "TB", "KiB", "MiB", "GiB", "TiB"}) ||
      !size || *size == Size{}) {
    refuse(line, quote(text) +
                     " is not a capacity; write a whole number above 0 and then KB, MB, GB, TB, "
                     "KiB, MiB, GiB or TiB");
  }
  return *size;
}

ScratchRequest parse_jobdw(const DirectiveLine& line, const Strings& words) {
  const Arguments given(line, words, {"type", "capacity", "name"}, {"profile", "requires"});
  const std::string& type = given["type"];
  if (!is_one_of(type, {"xfs", "gfs2", "lustre"})) {
    refuse(line, fmt::format("the type {} is not supported; use xfs, gfs2 or lustre", quote(type)),
           type == "raw" ? EOPNOTSUPP : EINVAL);
  }
  const std::string& name = given["name"];
  const auto allowed = [](unsigned char c) {
    return absl::ascii_islower(c) || absl::ascii_isdigit(c) || c == '-';
  };
  if (name.size() < 2 || name.size() > kLongestName || !absl::ascii_islower(name[0]) ||
      !std::all_of(name.begin(), name.end(), allowed)) {
    refuse(line, fmt::format("{} cannot be a name; use 2 to {} lower-case letters, digits and '-', "
                             "and start with a letter",
                             quote(name), kLongestName));
  }
  return {name, type, parse_capacity(line, given["capacity"])};
}

// Whatever a shell would have made of it must not be taken literally by mistake.
void check_path(const DirectiveLine& line, const std::string& path) {
  if (is_one_of("..", absl::StrSplit(path, '/')))
    refuse(line, quote(path) + " has \"..\" in it; write the path without");
  if (path.find_first_of("$`*?\\") != std::string::npos)
    refuse(line,
           quote(path) +
               " has a variable, a wildcard or an escape, which is not expanded; spell it out");
}

Transfer parse_copy(const DirectiveLine& line, const Strings& words) {
  const Arguments given(line, words, {"source", "destination"}, {"profile"});
  const bool outward = words[0] == "copy_out";
  const char* inner_key = outward ? "source" : "destination";
  const char* outer_key = outward ? "destination" : "source";
  const std::string& inner = given[inner_key];
  const std::string& outer = given[outer_key];
  if (inner.starts_with("$DW_PERSISTENT_") || outer.starts_with("$DW_PERSISTENT_"))
    refuse(line, "$DW_PERSISTENT_ is not supported; keep such data on global", EOPNOTSUPP);
  if (!inner.starts_with(kJobVariable)) {
    refuse(line,
           fmt::format("the {} of {} must start with {}name, and {} does not; in a shell, put "
                       "the directive in single quotes",
                       inner_key, words[0], kJobVariable, quote(inner)));
  }
  if (!outer.starts_with('/')) {
    refuse(line, fmt::format("the {} of {} must be an absolute path on global, and {} is not",
                             outer_key, words[0], quote(outer)));
  }
  const std::string named(absl::StripPrefix(inner, kJobVariable));
  const size_t slash = std::min(named.find('/'), named.size());
  Transfer transfer{line, outward, absl::StrReplaceAll(named.substr(0, slash), {{"_", "-"}}),
                    named.substr(slash), outer};
  check_path(line, transfer.inside);
  check_path(line, transfer.outside);
  return transfer;
}

void add_directive(Directives& all, const DirectiveLine& line) {
  const auto is_control = [](unsigned char c) { return absl::ascii_iscntrl(c); };
  if (std::any_of(line.text.begin(), line.text.end(), is_control))
    refuse(line, quote(line.text) + " has a control character in it");
  const Strings words = words_of(line.text);
  const std::string command = words.empty() ? "" : words[0];
  if (command == "copy_in" || command == "copy_out")
    return all.transfers.push_back(parse_copy(line, words));
  if (command != "jobdw") {
    const bool known = is_one_of(
        command, {"create_persistent", "persistentdw", "destroy_persistent", "container"});
    refuse(line,
           fmt::format("{} is not {}; warren has jobdw, copy_in and copy_out, in lower case",
                       quote(command), known ? "supported" : "a directive"),
           known ? EOPNOTSUPP : EINVAL);
  }
  const ScratchRequest scratch = parse_jobdw(line, words);
  for (const ScratchRequest& earlier : all.scratches) {
    if (earlier.name == scratch.name)
      refuse(line, fmt::format("there is a jobdw named {} already", scratch.name));
  }
  if (all.scratches.size() == kMostScratches)
    refuse(line, fmt::format("a job may have at most {} of jobdw", kMostScratches));
  all.scratches.push_back(scratch);
}

// The words that would end the here-documents that begin on this line. Some may be of shifts.
Strings delimiters_in(std::string_view line) {
  Strings delimiters;
  for (size_t at = line.find("<<"); at < line.size(); at = line.find("<<", at)) {
    at = line.find_first_not_of("- \t\\", at + 2);
    if (at == std::string::npos) break;
    const bool quoted = line[at] == '\'' || line[at] == '"';
    const size_t end = quoted ? line.find(line[at], at + 1) : line.find_first_of(" \t<>|;&)", at);
    const size_t begin = quoted ? at + 1 : at;
    if (end > begin) delimiters.emplace_back(line.substr(begin, end - begin));
    at = end;
  }
  return delimiters;
}

}  // namespace

DirectiveLines directives_in_script(std::string_view script, const std::string& name) {
  if (script.starts_with("\xFF\xFE") || script.starts_with("\xFE\xFF"))
    fail(EINVAL, name + " is in UTF-16; save it as UTF-8");
  std::string text(script.substr(script.starts_with("\xEF\xBB\xBF") ? 3 : 0, kLongestHeader.bytes));
  if (text.find('\n') == std::string::npos) std::replace(text.begin(), text.end(), '\r', '\n');
  Strings script_lines = absl::StrSplit(text, '\n');
  std::map<std::string, size_t> last_numbers;
  size_t number = 0;
  for (std::string& line : script_lines) {
    absl::StripAsciiWhitespace(&line);
    last_numbers[line] = ++number;
  }
  DirectiveLines lines;
  bool in_header = true;
  bool continues = false;
  for (number = 0; number < script_lines.size();) {
    const std::string& line = script_lines[number];
    const auto here = [&, at = ++number] { return fmt::format("{}, line {}", name, at); };
    if (!line.starts_with('#')) {
      in_header = in_header && line.empty();
      continues = false;
      // A here-document may be the text of another script.
      for (const std::string& end : delimiters_in(line)) {
        if (last_numbers[end] <= number) continue;
        while (script_lines[number] != end) ++number;
        ++number;
      }
      continue;
    }
    const Strings words = words_of(line);
    const bool is_directive = words[0] == kPrefix;
    if (!is_directive && !continues) {
      if (is_misspelt(line)) refuse({here()}, "a directive starts with #DW and a space");
      continue;
    }
    // To pass over it, as sbatch does, could cost the job's results.
    if (!in_header) refuse({here()}, "#DW must come before the script's first command; move it up");
    if (!continues) add_line(lines, here());
    continues = add_words(lines.back(), words_of(line.substr(is_directive ? words[0].size() : 1)));
  }
  if (in_header && script.size() > kLongestHeader.bytes)
    fail(EINVAL, fmt::format("{} has over {} of header", name, format_size(kLongestHeader)));
  return lines;
}

DirectiveLines directives_in_option(std::string_view text) {
  DirectiveLines lines;
  size_t number = 0;
  bool continues = false;
  for (const std::string& line : Strings(absl::StrSplit(std::string(text), '\n'))) {
    const std::string where = fmt::format("--dw, line {}", ++number);
    const Strings words = words_of(line);
    for (auto first = words.begin(); first != words.end();) {
      if (!continues || first != words.begin()) add_line(lines, where);
      if (*first == kPrefix) ++first;
      const auto end = std::find(first, words.end(), kPrefix);
      continues = add_words(lines.back(), {first, end});
      first = end;
    }
  }
  return lines;
}

Directives Directives::parse(DirectiveLines lines) {
  Directives all{std::move(lines)};
  for (const DirectiveLine& line : all.lines) add_directive(all, line);
  for (const Transfer& transfer : all.transfers) {
    const auto is_it = [&](const ScratchRequest& one) { return one.name == transfer.scratch; };
    if (std::none_of(all.scratches.begin(), all.scratches.end(), is_it))
      refuse(transfer.line, fmt::format("no jobdw is named {}; add one", quote(transfer.scratch)));
  }
  return all;
}

void Directives::locate_on(const std::vector<Path>& global) {
  for (Transfer& transfer : transfers) {
    const auto has_it = [&](const Path& root) {
      const Path& below = transfer.on_global =
          Path(transfer.outside).lexically_normal().lexically_relative(root);
      // All of global would include the job's own directory.
      return !below.empty() && *below.begin() != ".." && *below.begin() != kWarrenDir &&
             (transfer.outward || *below.begin() != ".");
    };
    if (std::none_of(global.begin(), global.end(), has_it)) {
      refuse(transfer.line,
             fmt::format("{} is not among the files inside global, {}; change it, or --global",
                         quote(transfer.outside), quote(global.at(0).native())));
    }
  }
}

std::string as_variable(std::string_view scratch) {
  return absl::StrReplaceAll(std::string(scratch), {{"-", "_"}});
}

Path CopyPlacement::target() const {
  const Path given(destination);
  const bool into = source_is_directory || destination_is_directory || destination.ends_with('/');
  Path path = into ? given : given.parent_path();
  for (const std::string& name : {index, into ? source_name : given.filename().native()}) {
    if (!name.empty()) path /= name;
  }
  return path;
}

}  // namespace warren

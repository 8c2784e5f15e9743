#include "directive_sources.h"

#include <absl/strings/str_split.h>
#include <fcntl.h>
#include <unistd.h>

#include <array>

#include "warren/mounts.h"
#include "warren/text.h"

namespace warren {
namespace {

// A script may have any amount of data after its commands.
std::string read_start(int file, const std::string& name, Size most) {
  std::string text(most.bytes, '\0');
  size_t filled = 0;
  while (const ssize_t got =
             check(::read(file, &text[filled], text.size() - filled), "cannot read " + name)) {
    filled += got;
  }
  text.resize(filled);
  return text;
}

DirectiveLines read_script(const Path& path) {
  const bool is_input = path == "-";
  const std::string name = is_input ? "standard input" : quote(path.native());
  // A FIFO that nobody writes must not hold up a hook.
  const Fd file = is_input ? Fd() : open_file(path, O_RDONLY | O_NONBLOCK);
  if (file) check(::fcntl(file.get(), F_SETFL, 0), "fcntl");
  return directives_in_script(
      read_start(file ? file.get() : STDIN_FILENO, name, kLongestHeader + Size{1}), name);
}

bool is_readable_file(const Path& path) {
  std::error_code none;
  return is_regular_file(path, none) && ::access(path.c_str(), R_OK) == 0;
}

Path find_program(const std::string& name) {
  const char* path = std::getenv("PATH");  // NOLINT(concurrency-mt-unsafe): there is one thread.
  if (path == nullptr || name.find('/') != std::string::npos) return name;
  for (const auto directory : absl::StrSplit(path, ':')) {
    Path program = Path(std::string(directory)) / name;
    if (is_readable_file(program) && ::access(program.c_str(), X_OK) == 0) return program;
  }
  return {};
}

// "./job.sh", "bash job.sh" and "bash -ex job.sh" all run job.sh.
Path script_run_by(const std::vector<std::string>& command) {
  constexpr std::array<std::string_view, 7> kShells{"sh",  "bash", "dash", "ksh",
                                                    "zsh", "csh",  "tcsh"};
  if (command.empty()) return {};
  if (std::count(kShells.begin(), kShells.end(), Path(command[0]).filename().native()) == 0) {
    const Path program = find_program(command[0]);
    const bool is_script =
        is_readable_file(program) &&
        read_start(open_file(program, O_RDONLY).get(), quote(program.native()), {2}) == "#!";
    return is_script ? program : Path();
  }
  for (const std::string& word : std::span(command).subspan(1)) {
    const bool is_option = word.starts_with('-');
    if (is_option && !word.starts_with("--") && word.find_first_of("cs") != std::string::npos)
      break;
    if (!is_option && is_readable_file(word)) return word;
  }
  return {};
}

}  // namespace

Directives DirectiveSources::read(const Path& global,
                                  const std::vector<std::string>& command) const {
  const Path file = script.empty() ? script_run_by(command) : script;
  DirectiveLines lines = file.empty() ? DirectiveLines() : read_script(file);
  for (DirectiveLine& line : directives_in_option(text)) lines.push_back(std::move(line));
  Directives directives = Directives::parse(std::move(lines));
  if (!global.empty() && !directives.transfers.empty()) {
    directives.locate_on(
        {std::filesystem::absolute(global).lexically_normal(), resolve_mountpoint(global)});
  }
  return directives;
}

}  // namespace warren

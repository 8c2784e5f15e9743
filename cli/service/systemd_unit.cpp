#include "systemd_unit.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>
#include <fmt/format.h>

#include "cli/process/child.h"
#include "warren/text.h"

namespace warren {
namespace {

std::string as_unit_path(const Path& path) {
  const std::string& text = path.native();
  if (quote(text) != '"' + text + '"')
    fail(EINVAL, quote(text) + " has a character that a systemd unit cannot hold; rename it");
  return '"' + absl::StrReplaceAll(text, {{"%", "%%"}}) + '"';
}

ProgramOutcome systemctl(Words words) {
  words.insert(words.begin(), "systemctl");
  ProgramOutcome outcome = run_program(words);
  absl::StripAsciiWhitespace(&outcome.output);
  return outcome;
}

}  // namespace

std::string printable(std::string words) {
  std::replace_if(words.begin(), words.end(), absl::ascii_iscntrl, '?');
  return words;
}

SystemdUnit::SystemdUnit(std::string_view kind, const std::string& instance)
    : name_(fmt::format("warren-{}@{}.service", kind, instance)) {}

Path SystemdUnit::drop_in() const { return Path("/run/systemd/system") / (name_ + ".d/job.conf"); }

// systemd reads this when it first hears of the instance, so there is no daemon-reload for each
// job.
void SystemdUnit::define(const Account& user, const std::vector<Path>& needs) const {
  std::string text = "[Unit]\n";
  for (const Path& path : needs) {
    if (!path.empty()) text += fmt::format("RequiresMountsFor={}\n", as_unit_path(path));
  }
  text += fmt::format("[Service]\nUser={}\nGroup={}\n", user.uid, user.gid);
  std::filesystem::create_directories(drop_in().parent_path());
  replace_file(drop_in(), text, 0644);
  if (property("User") == std::to_string(user.uid) && property("NeedDaemonReload") != "yes") return;
  systemctl({"daemon-reload"});
  if (property("LoadState") != "loaded" || property("User") != std::to_string(user.uid))
    fail(ENOENT, "systemd cannot load " + name_ + "; install warren's units");
}

void SystemdUnit::undefine() const {
  if (!is_defined()) return;
  systemctl({"reset-failed", name_});
  std::filesystem::remove(drop_in());
  remove_empty_directories(drop_in().parent_path(), drop_in().parent_path());
}

std::string SystemdUnit::property(std::string_view name) const {
  const auto outcome = systemctl({"show", "--value", fmt::format("--property={}", name), name_});
  if (!outcome.succeeded) fail(EIO, "cannot reach systemd: " + quote(outcome.output));
  return outcome.output;
}

bool SystemdUnit::has_ended() const {
  const std::string state = property("ActiveState");
  return state == "inactive" || state == "failed";
}

// A failure is reported once, so that a later attempt is judged by what it achieves.
void SystemdUnit::throw_if_failed() const {
  const std::string result = property("Result");
  if (result == "success") return;
  const std::string words = printable(property("StatusText"));
  systemctl({"reset-failed", name_});
  if (result == "exit-code" && !words.empty()) fail(EIO, words);
  fail(result == "timeout" ? ETIMEDOUT : ECONNRESET,
       fmt::format("{} has failed by {}{}", name_, result, words.empty() ? "" : ", with " + words));
}

void SystemdUnit::start() const {
  systemctl({"reset-failed", name_});
  const auto outcome = systemctl({"start", name_});
  if (outcome.succeeded) return;
  throw_if_failed();
  fail(EIO, fmt::format("cannot start {}: {}", name_, quote(outcome.output)));
}

void SystemdUnit::stop() const {
  const auto outcome = systemctl({"stop", name_});
  if (!has_ended()) fail(EIO, fmt::format("cannot stop {}: {}", name_, quote(outcome.output)));
  throw_if_failed();
}

void SystemdUnit::signal(std::string_view name) const {
  systemctl({"kill", "--kill-who=main", fmt::format("--signal={}", name), name_});
}

}  // namespace warren

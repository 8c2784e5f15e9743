// `warren service stop`. A part of the job has ended well only if its unit has, and its directory
// on the stage is gone.
#include <fcntl.h>
#include <fmt/format.h>
#include <spdlog/spdlog.h>
#include <unistd.h>

#include <thread>

#include "cli/dw/workflow.h"
#include "cli/process/apart.h"
#include "cli/recovery/commands.h"
#include "commands.h"
#include "service_record.h"
#include "warren/coordinator_service.h"
#include "warren/text.h"

namespace warren {
namespace {

constexpr int kMostAttempts = 3;
// For another host's hook, which may first have to wait for the job's processes to die.
constexpr Duration kStopPatienceWithOtherHosts = 10min;

class Stop {
 public:
  Stop(const ServiceRecord& record, ServiceRecord::Facts facts)
      : record_(record),
        facts_(std::move(facts)),
        job_directory_(facts_.stage / facts_.user.name / facts_.job) {}

  // Returns what has gone wrong. No failure keeps the other parts from their turn.
  std::vector<std::string> run() {
    std::ignore = attempt([this] { revive(record_.coordinator, state_directory()); });
    try_to([this] { end_part(record_.node, facts_.node, [] {}); });
    try_to([this] { end_part(record_.coordinator, state_directory(), [this] { await_nodes(); }); });
    if (!problems_.empty()) {
      problems_.push_back(fmt::format(
          "not all is known to be on global. Once that is put right, run as {} on {}: {}",
          facts_.user.name, host_name(),
          recover_command_line(facts_.global, facts_.job, {facts_.stage})));
    }
    if (exists(record_.script())) try_to([this] { end_scratch(); });
    return problems_;
  }

 private:
  std::string state_directory() const {
    return nodemap_socket(facts_.stage, facts_.user.name, facts_.job).parent_path().filename();
  }

  void try_to(const Task& step) {
    const auto result = attempt(step);
    if (!result) problems_.push_back(result.error().message);
  }

  // Root may be squashed there.
  bool is_present(const Path& directory) const {
    const auto look = [&] { return std::filesystem::exists(directory) ? "present" : ""; };
    return !as_user(facts_.user, 1min, look).empty();
  }

  // It may have failed while the job ran, or be between a kill and its restart.
  void revive(const SystemdUnit& unit, const std::string& part) const {
    const Path directory = job_directory_ / part;
    if (!unit.is_defined() || unit.property("ActiveState") == "active" || !is_present(directory))
      return;
    // Global may only be unmounted, so that is no proof that the stage is spent.
    if (!is_present(facts_.global / JobPaths(facts_.job).dir)) {
      fail(ENOENT, "global no longer has the job. If `warren recover` has succeeded, remove " +
                       quote(directory.native()) + " and run this again");
    }
    unit.start();
  }

  void end_part(const SystemdUnit& unit, const std::string& part, const Task& before_stop) const {
    if (!unit.is_defined()) return;
    for (int attempts = 1;; ++attempts) {
      revive(unit, part);
      before_stop();
      const auto stopped = attempt([&] { unit.stop(); });
      // systemd restarts nothing that is killed while it stops.
      if (!stopped && stopped.error().errnum == ECONNRESET && attempts < kMostAttempts &&
          is_present(job_directory_ / part)) {
        continue;
      }
      stopped.or_throw();
      if (!is_present(job_directory_ / part)) return;
      fail(EIO,
           quote((job_directory_ / part).native()) + " is kept, as the job has not ended whole");
    }
  }

  // The signal is repeated, because a restart forgets it.
  void await_nodes() const {
    const SystemdUnit& unit = record_.coordinator;
    std::string status;
    Instant changed = std::chrono::steady_clock::now();
    for (Duration pause = 20ms; !unit.has_ended(); pause = std::min<Duration>(pause * 2, 2s)) {
      if (unit.property("ActiveState") == "active") unit.signal("SIGRTMIN");
      std::this_thread::sleep_for(pause);
      const Instant now = std::chrono::steady_clock::now();
      if (const std::string text = unit.property("StatusText"); std::exchange(status, text) != text)
        changed = now;
      if (now - changed > kStopPatienceWithOtherHosts) return;
    }
  }

  void end_scratch() const {
    if (const auto stopped = attempt([this] { record_.scratch.stop(); }); !stopped)
      fail(EIO, record_.scratch_words(stopped.error()));
    const Path kept =
        Path(job_directory_.native() + std::string(MeetingPlace::kSuffix)) / facts_.node;
    if (is_present(kept))
      fail(EIO, quote(kept.native()) + " is kept; run `warren dw teardown` for it");
  }

  const ServiceRecord& record_;
  ServiceRecord::Facts facts_;
  Path job_directory_;
  std::vector<std::string> problems_;
};

void leave_note(const Account& user, const Path& note, const std::string& text) {
  as_user(user, 30s, [&] {
    const Fd file = open_file(note, O_WRONLY | O_CREAT | O_EXCL);
    write_at(file, {}, text, "cannot write " + quote(note.native()));
    check(::fsync(file.get()), "cannot write " + quote(note.native()));
    return "";
  });
}

}  // namespace

int service_stop_command(const std::string& name, const Path& note) {
  const ServiceRecord record(name);
  if (!record.exists()) return EXIT_SUCCESS;
  if (::geteuid() != 0) fail(EPERM, "only root can stop a service; use `warren drain` instead");
  const auto facts = record.facts();
  std::vector<std::string> problems;
  if (facts) problems = Stop(record, *facts).run();
  if (problems.empty()) {
    const auto removed = attempt([&] { record.remove(); });
    if (removed) return EXIT_SUCCESS;
    problems.push_back(removed.error().message);
  }
  std::string text;
  for (const std::string& problem : problems) {
    spdlog::error("{}: {}", name, problem);
    text += fmt::format("warren: {}: {}\n", name, problem);
  }
  record.write(record.failure(), text);
  if (facts && !note.empty()) {
    if (const auto told = attempt([&] { leave_note(facts->user, note, text); }); !told)
      spdlog::error("{}: the user is not told: {}", name, told.error().message);
  }
  return EXIT_FAILURE;
}

}  // namespace warren

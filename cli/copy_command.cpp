#include "copy_command.h"

#include <grp.h>
#include <spdlog/spdlog.h>
#include <unistd.h>

#include <csignal>
#include <nlohmann/json.hpp>

#include "cli/process/account.h"
#include "progress_bar.h"
#include "rendezvous.h"
#include "warren/checksum.h"
#include "warren/descriptors.h"
#include "warren/text.h"

namespace warren {
namespace {

using Seconds = std::chrono::duration<double>;
constexpr unsigned kSecondsBetweenReports = 10;

// The tasks of one srun, mpirun or flux run.
class LaunchedTeam final : public CopyTeam {
 public:
  LaunchedTeam(LaunchedTask task, const CopyArguments& arguments)
      : task_(std::move(task)), listen_(arguments.listen) {
    uint64_t hash = checksum(task_.job, ::geteuid());
    for (const Path& path : arguments.paths) hash = checksum(path.native(), hash);
    name_ = fmt::format(".warren-copy-{:016x}", hash);
  }

  unsigned rank() const override { return task_.rank; }
  unsigned size() const override { return task_.tasks; }
  std::string endpoint_to_listen_on() const override {
    return listen_endpoint(task_.on_one_host, listen_);
  }

  void announce(const Path& place, const Contact& contact) override {
    announcement_ = place / name_;
    make_private_directory(announcement_);
    rendezvous(GlobalDir(place)).announce(contact.endpoint, contact.key);
  }
  void withdraw_announcement() override { std::filesystem::remove_all(announcement_); }
  Contact find_leader(const Path& place) override {
    auto [endpoint, key] = rendezvous(GlobalDir(place)).find_coordinator();
    return {std::move(endpoint), std::move(key)};
  }

 private:
  Rendezvous rendezvous(const GlobalDir& place) const {
    return {place, name_,
            "every task must have the same paths and a shared destination, or --alone", task_,
            [] {}};
  }

  LaunchedTask task_;
  std::string listen_;
  std::string name_;
  Path announcement_;
};

// A bar on a terminal, and otherwise a line now and then.
class Reporter {
 public:
  explicit Reporter(const CopyArguments& arguments)
      : interval_(arguments.quiet ? 0
                                  : arguments.progress_seconds.value_or(kSecondsBetweenReports)) {}

  void show(const CopyProgress& progress) {
    if (interval_ == 0s) return;
    if (bar_.is_visible()) return bar_.show(progress.copied, progress.left, progress.files_left);
    const Instant now = std::chrono::steady_clock::now();
    if (now - last_line_ < interval_) return;
    last_line_ = now;
    const double rate =
        static_cast<double>(progress.copied.bytes) / Seconds(now - started_).count();
    spdlog::info(
        "copied {}, {}/s; {} in {} files to go{}", format_size(progress.copied),
        format_size({static_cast<uint64_t>(rate)}), format_size(progress.left), progress.files_left,
        rate > 0 ? fmt::format(", {:.0f} s", static_cast<double>(progress.left.bytes) / rate) : "");
  }
  void make_room() const { bar_.erase(); }

 private:
  std::chrono::seconds interval_;
  ProgressBar bar_{"copying"};
  Instant started_ = std::chrono::steady_clock::now();
  Instant last_line_ = started_;
};

void print_json(const CopySummary& summary, bool dry_run) {
  using Json = nlohmann::ordered_json;
  Json workers = Json::array();
  for (const CopySummary::Worker& worker : summary.workers) {
    workers.push_back({{"rank", worker.rank},
                       {"host", worker.host},
                       {"bytes", worker.bytes.bytes},
                       {"busy_seconds", Seconds(worker.busy).count()},
                       {"lost", worker.lost}});
  }
  const Json whole{{"ok", !summary.failure},
                   {"dry_run", dry_run},
                   {"copied", summary.copied},
                   {"linked", summary.linked},
                   {"updated", summary.updated},
                   {"unchanged", summary.unchanged},
                   {"deleted", summary.deleted},
                   {"directories", summary.directories},
                   {"bytes", summary.bytes.bytes},
                   {"seconds", Seconds(summary.elapsed).count()},
                   {"errors", summary.errors},
                   {"error", summary.failure ? Json(summary.failure->message) : Json()},
                   {"workers", workers}};
  fmt::print("{}\n", whole.dump(-1, ' ', true, Json::error_handler_t::replace));
}

void print_text(const CopySummary& summary, bool dry_run) {
  std::string text =
      fmt::format("{} {} file{}, {}", dry_run ? "would copy" : "copied", summary.copied,
                  summary.copied == 1 ? "" : "s", format_size(summary.bytes));
  const double seconds = Seconds(summary.elapsed).count();
  if (!dry_run) {
    const Size rate{static_cast<uint64_t>(static_cast<double>(summary.bytes.bytes) / seconds)};
    text += fmt::format(", in {:.2f} s ({}/s)", seconds, format_size(rate));
  }
  if (summary.workers.size() > 1) text += fmt::format(" with {} tasks", summary.workers.size());
  for (const auto& [count, word] : {std::pair{summary.linked, "linked"},
                                    {summary.updated, "updated"},
                                    {summary.unchanged, "unchanged"},
                                    {summary.deleted, "deleted"}}) {
    if (count > 0) text += fmt::format("; {} {}", count, word);
  }
  spdlog::info("{}", text);
}

gid_t primary_group(uid_t user) {
  const auto account = attempt([&] { return Account::find(std::to_string(user)); });
  if (!account) fail(EINVAL, fmt::format("user {} has no group of its own; give --gid too", user));
  return account->gid;
}

void prepare_process(const CopyArguments& arguments) {
  std::ignore = std::signal(SIGXFSZ, SIG_IGN);
  raise_descriptor_limit();
  if (::geteuid() == 0 && (arguments.uid || arguments.gid)) {
    check(::setgroups(0, nullptr), "cannot leave root's groups");
    if (!arguments.gid) check(::setgid(primary_group(*arguments.uid)), "cannot leave root's group");
  }
  if (arguments.gid) check(::setgid(*arguments.gid), "cannot use --gid");
  if (arguments.uid) check(::setuid(*arguments.uid), "cannot use --uid");
}

}  // namespace

int copy_command(CopyArguments arguments) {
  prepare_process(arguments);
  std::optional<LaunchedTeam> team;
  if (const auto task = LaunchedTask::detect(); task && task->tasks > 1 && !arguments.alone) {
    team.emplace(*task, arguments);
  }
  Reporter reporter(arguments);
  CopyOptions& options = arguments.options;
  options.on_progress = [&](const CopyProgress& progress) { reporter.show(progress); };
  options.on_problem = [&](const std::string& message) {
    reporter.make_room();
    spdlog::error("{}", message);
  };
  if (arguments.verbose || (options.dry_run && !arguments.quiet && !arguments.json)) {
    options.on_change = [&](std::string_view verb, const std::string& path) {
      reporter.make_room();
      fmt::print(arguments.json ? stderr : stdout, "{} {}\n", verb, quote(path));
    };
  }
  const std::vector<Path> sources(arguments.paths.begin(), arguments.paths.end() - 1);
  const auto ran = attempt(
      [&] { return run_copy(sources, arguments.paths.back(), options, team ? &*team : nullptr); });
  reporter.make_room();
  if (!ran) spdlog::error("{}", ran.error().message);
  const CopySummary summary = ran ? *ran : CopySummary{.errors = 1, .failure = ran.error()};
  if (!team || team->rank() == 0) {
    if (arguments.json) print_json(summary, options.dry_run);
    if (ran && !arguments.json && !arguments.quiet) print_text(summary, options.dry_run);
    if (ran && summary.failure) {
      spdlog::error("{} error{}; once that is put right, the same command does the rest",
                    summary.errors, summary.errors == 1 ? "" : "s");
    }
  }
  return summary.failure ? EXIT_FAILURE : EXIT_SUCCESS;
}

}  // namespace warren

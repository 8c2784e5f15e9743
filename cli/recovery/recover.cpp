// Recovery is the ordinary drain: a coordinator and a node for each stage, in one process, with
// nothing mounted.
#include <fmt/format.h>
#include <spdlog/spdlog.h>

#include <list>
#include <set>

#include "cli/control/node_client.h"
#include "cli/job/local_job.h"
#include "cli/launcher.h"
#include "cli/process/daemon.h"
#include "cli/progress_bar.h"
#include "remains.h"
#include "warren/coordinator_service.h"
#include "warren/job_key.h"
#include "warren/node_service.h"
#include "warren/private_directory.h"
#include "warren/text.h"

namespace warren {
namespace {

// With no grant and no batch under way for this long, the drain has done what it can.
constexpr Duration kStalled = 400ms;
constexpr Duration kPollInterval = 5ms;

void append(Losses& losses, const Losses& more) {
  losses.insert(losses.end(), more.begin(), more.end());
}

std::string describe_awaited(const Remains& remains) {
  std::vector<std::string> stages;
  for (const Remains::Node* node : remains.awaited()) {
    stages.push_back(fmt::format("node {} ({} on {})", quote(node->profile.name()),
                                 quote(node->profile.stage_path()), quote(node->profile.host())));
  }
  return fmt::format("{}", fmt::join(stages, ", "));
}

// Prints the losses. Throws unless all is well.
void conclude(const Remains& remains, const Losses& losses, bool gave_up) {
  for (const std::string& loss : losses) fmt::print("lost: {}\n", loss);
  std::ignore = std::fflush(stdout);
  const std::string awaited = describe_awaited(remains);
  if (losses.empty() && awaited.empty()) return;
  if (gave_up) {
    fail(EIO, awaited.empty()
                  ? "some data is lost, as listed"
                  : "went on without the stage of " + awaited + ", and whatever was in it");
  }
  fail(EIO, awaited.empty() ? "some data is lost, as listed; add --skip-lost to go on without it"
                            : "still needs the stage of " + awaited +
                                  "; run this again there, or add --skip-lost to go on without it");
}

void inspect(Remains& remains, const GlobalDir& global, const RecoverArguments& arguments) {
  Losses losses = remains.unreadable_records();
  append(losses, remains.add_unreported_writes());
  const JobRemains& journal = remains.journal();
  append(losses,
         journal.losses(arguments.skip_lost ? remains.missing_finder()
                                            : remains.missing_finder(Remains::Absence::lost)));
  if (!arguments.skip_lost) {
    // Each list starts with the losses that the journal has on record.
    const size_t recorded =
        journal.losses([](const Extent&) { return std::vector<Extent>{}; }).size();
    const Losses absent = journal.losses(remains.missing_finder(Remains::Absence::elsewhere));
    for (const std::string& bytes : std::span(absent).subspan(recorded))
      fmt::print("elsewhere: {}\n", bytes);
  }
  const std::vector<JobRemains::File> unpublished = remains.journal().unpublished_files();
  const auto files = std::count_if(unpublished.begin(), unpublished.end(),
                                   [](const auto& file) { return !S_ISDIR(file.attr.mode()); });
  if (arguments.dry_run) {
    spdlog::info("would drain {} in {} files", format_size(remains.journal().backlog()), files);
  } else {
    std::filesystem::create_directories(arguments.to);
    save_unpublished(remains, unpublished, global, arguments.job, arguments.to);
    spdlog::info("saved {} files in {}", files, quote(arguments.to.native()));
  }
  conclude(remains, losses, arguments.skip_lost || !arguments.dry_run);
}

class Recovery {
 public:
  Recovery(EventLoop& loop, const GlobalDir& global, Remains& remains,
           const RecoverArguments& arguments)
      : loop_(loop),
        global_(global),
        remains_(remains),
        arguments_(arguments),
        network_(make_curve_network(loop, JobKey::generate())),
        files_(open_global_files(loop, global)),
        coordinator_(CoordinatorService::start(
            loop, *network_, global, open_global,
            {arguments.job, listen_endpoint(true), remains.state(), true})) {}

  void run() {
    const uint64_t drained_before = coordinator_->status().drained_bytes();
    remains_.adopt_partner_copies();
    for (const Remains::Node& node : remains_.nodes()) {
      if (!node.stage && !node.has_left)
        coordinator_->set_aside(node.id, node.is_needed && !arguments_.skip_lost);
    }
    start_nodes();
    Losses losses = unreadable_;
    if (arguments_.skip_lost) append(losses, coordinator_->losses(remains_.missing_finder(), true));
    coordinator_->hurry();
    const pb::JobStatus status = drain();
    const bool drained = is_drained(status) && (arguments_.skip_lost || remains_.awaited().empty());
    const Losses missing =
        drained ? Losses{}
                : coordinator_->losses(remains_.missing_finder(Remains::Absence::lost), false);
    append(losses, missing);
    append(losses, {status.losses().begin(), status.losses().end()});
    for (const std::string& conflict : status.conflicts()) spdlog::warn("{}", conflict);

    leave(status, drained);
    await([&](const Callback<void>& done) {
      drained ? coordinator_->finish(false, done) : coordinator_->save(done);
    });
    if (drained) {
      for (const Path& base : arguments_.stages) remove_abandoned_directories(base, arguments_.job);
      LocalJob::remove_leftovers(arguments_.job);
    }
    spdlog::info("drained {}{}", format_size({status.drained_bytes() - drained_before}),
                 drained && losses.empty() && remains_.awaited().empty()
                     ? "; all that the job wrote is on global"
                     : "");
    if (!drained && missing.empty() && remains_.awaited().empty()) {
      fail(EIO, (status.errors().empty() ? "the drain is stuck" : status.errors(0)) +
                    ". Put that right and run this again, or use --to");
    }
    conclude(remains_, losses, drained);
  }

 private:
  struct Node {
    std::string name;
    std::unique_ptr<NodeService> service;
    std::optional<Result<void>> end;
    bool ready = false;
  };

  static bool is_drained(const pb::JobStatus& status) {
    return status.pending_steps() == 0 && status.backlog_bytes() == 0;
  }

  void await(const std::function<void(const Callback<void>&)>& begin) {
    std::optional<Result<void>> outcome;
    begin([&](Result<void> result) { outcome = std::move(result); });
    loop_.run_until([&] { return outcome.has_value(); });
    outcome->or_throw();
  }

  void start_nodes() {
    // With no stage at all, an empty one lets there be a mover.
    std::vector<FoundStage> stages = remains_.stages();
    if (stages.empty())
      stages.push_back({default_stage(), {}, fmt::format("recovery-{}", random_number())});
    for (const FoundStage& stage : stages) {
      Node& node = nodes_.emplace_back(Node{stage.name});
      node.service = NodeService::start(
          {loop_, *network_, global_, *files_, make_mover},
          {.job = arguments_.job,
           .name = stage.name,
           .coordinator = coordinator_->endpoint(),
           .stage = stage.base},
          [&node] { node.ready = true; },
          [&node](Result<void> result) { node.end = std::move(result); });
      if (const size_t count = node.service->unreadable_records(); count > 0) {
        unreadable_.push_back(describe_unreadable(count, stage.name));
      }
    }
    for (const Node& node : nodes_) {
      loop_.run_until([&] { return node.ready || node.end; });
      if (node.end) node.end->or_throw();
    }
  }

  pb::JobStatus drain() {
    ProgressBar bar;
    Instant last_active = loop_.now();
    for (pb::JobStatus before;;) {
      pb::JobStatus status = coordinator_->status();
      const bool moved = status.drained_bytes() != before.drained_bytes() ||
                         status.pending_steps() != before.pending_steps();
      if (moved || (coordinator_->is_working() && status.errors().empty()))
        last_active = loop_.now();
      if (!coordinator_->is_working() &&
          (is_drained(status) || loop_.now() - last_active > kStalled))
        return status;
      if (bar.is_visible())
        bar.show({status.drained_bytes()}, {status.backlog_bytes()}, status.pending_steps());
      before = std::move(status);
      await(
          [this](const Callback<void>& done) { loop_.after(kPollInterval, [done] { done({}); }); });
    }
  }

  // A node whose data has all drained is not needed again.
  void leave(const pb::JobStatus& status, bool drained) {
    std::vector<const Node*> leaving;
    for (Node& node : nodes_) {
      const auto is_needed = [&](const pb::NodeStatus& other) {
        return other.name() == node.name && other.backlog_bytes() > 0;
      };
      if (!drained && std::any_of(status.nodes().begin(), status.nodes().end(), is_needed))
        continue;
      node.service->leave();
      leaving.push_back(&node);
    }
    for (const Node* node : leaving) {
      loop_.run_until([&] { return node->end.has_value(); });
      node->end->or_throw();
    }
  }

  EventLoop& loop_;
  const GlobalDir& global_;
  Remains& remains_;
  const RecoverArguments& arguments_;
  std::unique_ptr<Network> network_;
  std::unique_ptr<GlobalFiles> files_;
  std::unique_ptr<CoordinatorService> coordinator_;
  std::list<Node> nodes_;
  Losses unreadable_;
};

std::vector<Path> likely_stages(const GlobalDir& global, const std::string& job) {
  std::set<Path> stages{default_stage()};
  // What is wrong with the journal shows later, when its other copy has had its chance.
  const auto journal = attempt([&] { return JobRemains::load(global, job, default_stage()); });
  if (journal && *journal) {
    for (const JobRemains::Node& node : (*journal)->nodes())
      stages.insert(stage_base_of(node.profile));
  }
  return {stages.begin(), stages.end()};
}

void refuse_if_running(const GlobalDir& global, Remains& remains, const std::string& job) {
  const auto is_served = [](const FoundStage& stage) { return !try_lock(stage.dir / "lock"); };
  RunningJobs running(global);
  // On its own host, no server can have forgotten the coordinator's lock.
  const bool is_elsewhere = remains.has_journal() && !remains.journal().is_whole();
  if (std::any_of(remains.stages().begin(), remains.stages().end(), is_served) ||
      (is_elsewhere ? running.contains(job) : running.is_locked(job))) {
    fail(EBUSY,
         fmt::format(
             "job {} is still running; use `warren drain`, or stop its coordinator and nodes first",
             quote(job)));
  }
}

// Going on from global's copy cannot be undone, so the whole journal gets its chance first.
void refuse_if_journal_is_elsewhere(Remains& remains) {
  const JobRemains& journal = remains.journal();
  if (journal.is_whole() || journal.host() == host_name()) return;
  const auto has_stage = [](const Remains::Node& node) { return node.stage.has_value(); };
  const bool knows_all_stages = std::count_if(remains.nodes().begin(), remains.nodes().end(),
                                              has_stage) == std::ssize(remains.stages());
  if (knows_all_stages && remains.add_unreported_writes().empty()) return;
  fail(EIO,
       fmt::format(
           "the journal on global lacks the job's last changes; run this first on {}, which has "
           "them all, or add --skip-lost if that host is lost",
           quote(journal.host())));
}

}  // namespace

std::string recover_command_line(const Path& global, const std::string& job,
                                 const std::vector<Path>& stages) {
  std::string line = fmt::format("warren recover --global {} --job {}",
                                 shell_word(std::filesystem::absolute(global).native()), job);
  for (const Path& stage : stages) line += " --stage " + shell_word(stage.native());
  return line;
}

int recover_command(RecoverArguments arguments) {
  check_label("job id", arguments.job);
  const GlobalDir global(uncovered(arguments.global));
  if (arguments.stages.empty()) arguments.stages = likely_stages(global, arguments.job);
  Remains remains(global, arguments);
  refuse_if_running(global, remains, arguments.job);
  if (!remains.has_journal()) {
    fail(ENOENT, fmt::format("job {} has no journal in {}, so it has drained or never ran there; "
                             "`warren jobs` lists the others",
                             quote(arguments.job), quote(arguments.global.native())));
  }
  if (arguments.dry_run || !arguments.to.empty()) {
    inspect(remains, global, arguments);
    return EXIT_SUCCESS;
  }
  if (!arguments.skip_lost) refuse_if_journal_is_elsewhere(remains);
  Daemon daemon(-1);
  daemon.on_stop({}, [&] {
    daemon.exit(Error{EINTR, "stopped; nothing is lost, so run this again"});
  });
  std::optional<Recovery> recovery;
  daemon.exit(attempt([&] { recovery.emplace(daemon.loop(), global, remains, arguments).run(); }));
}

}  // namespace warren

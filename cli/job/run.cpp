#include <absl/strings/str_join.h>
#include <fmt/chrono.h>
#include <spdlog/spdlog.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "cli/control/node_client.h"
#include "cli/dw/workflow.h"
#include "cli/monitoring/status_figures.h"
#include "cli/process/signal_queue.h"
#include "cli/rendezvous.h"
#include "local_job.h"
#include "preloading.h"
#include "warren/mounts.h"
#include "warren/text.h"

namespace warren {
namespace {

// As the shell has them.
constexpr int kCannotExecute = 126;
constexpr int kNotFound = 127;
constexpr int kKilledBase = 128;

std::string new_job_id() {
  return fmt::format("run-{:%Y%m%d-%H%M%S}-{:06x}", fmt::localtime(std::time(nullptr)),
                     random_number() >> 40U);
}

void export_variable(const char* name, const std::string& value) {
  ::setenv(name, value.c_str(), 1);  // NOLINT(concurrency-mt-unsafe): there is one thread.
}

class Run {
 public:
  Run(const RunArguments& arguments, const LaunchedTask& task)
      : arguments_(arguments),
        task_(task),
        preloads_(arguments.preload ? preload_list() : ""),
        directives_(arguments.directives.read(arguments.global, arguments.command)),
        global_path_(resolve_mountpoint(arguments.global)),
        global_(task.tasks > 1 ? uncovered(arguments.global) : arguments.global),
        job_(arguments, global_) {
    if (task.tasks > 1)
      rendezvous_.emplace(global_, arguments.node.job, task, [this] { give_up_if_signalled(); });
  }

  int run() {
    start();
    const int status = run_command();
    const auto finished = attempt([this] { finish(); });
    const bool copied_out = tear_down_scratch();
    if (finished && status == 0 && may_have_missed_the_mount_) {
      spdlog::info(
          "no data went through the mount. Have the command write under $WARREN_MOUNT, or give "
          "--mount the directory of --global");
    }
    if (finished) return status == 0 && (has_losses_ || !copied_out) ? EXIT_FAILURE : status;
    spdlog::error("{}", finished.error().message);
    spdlog::error("not everything has reached global. Once that is put right, run: {}",
                  job_.recovery_advice());
    return status != 0 ? status : EXIT_FAILURE;
  }

 private:
  // Handles signals and dead children. Returns the signal that asks this process to end, if any.
  int attend(Duration timeout) {
    const auto info = signals_.take(timeout);
    if (!info) {
      if (const auto alive = attempt([this] { supervise(); }); !alive) {
        spdlog::error("{}", alive.error().message);
        broken_ = true;
      }
      return 0;
    }
    const int signal = info->si_signo;
    // The terminal signals the command itself.
    const bool has_it = info->si_code == SI_KERNEL || (sigismember(&before_command_, signal) == 0 &&
                                                       signals_whole_step(info->si_pid));
    sigdelset(&before_command_, signal);
    if (command_ != 0 && !has_it) ::kill(command_, signal);
    if (signal == SIGUSR1 || signal == SIGUSR2) return 0;
    if (signal == SIGTERM) std::ignore = attempt([this] { NodeClient(job_.mounts()[0]).hurry(); });
    return last_signal_ = signal;
  }

  void supervise() {
    job_.supervise();
    if (workflow_) workflow_->supervise();
  }

  void give_up_if_signalled() {
    if (attend(0s) != 0 || last_signal_ != 0) fail(EINTR, "stopped by a signal");
  }

  std::string listen() const { return listen_endpoint(task_.on_one_host, arguments_.listen); }

  WorkflowPlace workflow_place() const {
    return {global_path_, arguments_.node.job, arguments_.node.stage, host_label()};
  }

  void start() {
    std::optional<Rendezvous::Contact> contact;
    if (task_.rank == 0) {
      contact = {{}, JobKey::generate()};
      contact->endpoint = job_.start_coordinator(listen(), contact->key);
      if (rendezvous_) rendezvous_->announce(contact->endpoint, contact->key);
    }
    while (!job_.claim_host()) {
      const bool is_offered = job_.hold_mounts();
      if (is_offered && (!rendezvous_ || rendezvous_->expects_task())) return check_in();
      if (is_offered) job_.release_mounts();
      if (attend(is_offered ? 200ms : 5ms) != 0) fail(EINTR, "stopped by a signal");
    }
    if (!contact) contact = rendezvous_->find_coordinator();
    job_.start_nodes(contact->endpoint, contact->key);
    if (!directives_.lines.empty()) set_up_scratch();
    job_.offer_mounts();
    check_in();
  }

  void set_up_scratch() {
    // A mount of the node's own directory may cover global.
    for (Transfer& transfer : directives_.transfers) {
      if (arguments_.node.view.per_node() && !arguments_.mount.empty())
        transfer.outside = global_.fd().path() / transfer.on_global;
    }
    workflow_.emplace(workflow_place())
        .set_up(directives_,
                {arguments_.local_nodes, listen(), [this] { give_up_if_signalled(); }});
  }

  // After the drain, so that a copy finds the directories that the command has made on global.
  bool tear_down_scratch() {
    if (!workflow_) return true;
    bool interrupted = false;
    const auto keep_going = [&] {
      interrupted = interrupted || attend(0s) == SIGINT;
      if (interrupted) fail(EINTR, "interrupted");
    };
    const auto done = attempt([&] { workflow_->tear_down(false, keep_going); });
    if (!done) spdlog::error("{}", done.error().message);
    return static_cast<bool>(done);
  }

  void check_in() const {
    if (rendezvous_) rendezvous_->check_in();
  }

  // The current directory as the mount shows it, if it lies under global.
  Path starting_directory() const {
    std::error_code gone;
    const Path inside = std::filesystem::current_path(gone).lexically_relative(global_path_);
    if (inside.empty() || *inside.begin() == "..") return {};
    return inside == "." ? job_.mounts()[0] : job_.mounts()[0] / inside;
  }

  // A node's own directory starts empty: it has neither the current directory nor the program.
  Words command_in(const Path& directory) const {
    Words command = arguments_.command;
    if (directory.empty() || !arguments_.node.view.per_node()) return command;
    std::error_code left_to_the_start;
    create_directories(directory, left_to_the_start);
    if (command[0].find('/') != std::string::npos)
      command[0] = std::filesystem::absolute(command[0]);
    return command;
  }

  int run_command() {
    export_variable("WARREN_MOUNT", job_.mounts()[0]);
    export_variable("WARREN_MOUNTS",
                    absl::StrJoin(job_.mounts(), ":",
                                  [](std::string* out, const Path& path) { *out += path; }));
    if (arguments_.preload) export_variable("LD_PRELOAD", preloads_);
    const Path directory = starting_directory();
    if (!directory.empty()) export_variable("PWD", directory);
    if (!directives_.lines.empty()) {
      for (const auto& [name, value] : Workflow::environment(workflow_place()))
        export_variable(name.c_str(), value);
    }
    const auto started = attempt([&] { return start_command(command_in(directory), directory); });
    if (!started) {
      spdlog::error("{}", started.error().message);
      return started.error().errnum == ENOENT ? kNotFound : kCannotExecute;
    }
    command_ = started->pid;
    ::sigpending(&before_command_);
    int status = 0;
    while (::waitpid(command_, &status, WNOHANG) == 0) attend(1h);
    command_ = 0;
    await_stragglers(*started);
    return WIFSIGNALED(status) ? kKilledBase + WTERMSIG(status) : WEXITSTATUS(status);
  }

  // A shell waits neither for `>(gzip >out)` nor, after SIGTERM, for a program that is saving its
  // state. But a monitor that was left running must not use up the allocation.
  void await_stragglers(const StartedCommand& command) {
    constexpr Duration kPatience = 20s;
    const Instant ended = std::chrono::steady_clock::now();
    for (bool told = false; command.has_processes_left();) {
      const Duration waited = std::chrono::steady_clock::now() - ended;
      if (waited > 2s && !std::exchange(told, true))
        spdlog::info("waiting up to {} s for processes that the command left", kPatience / 1s);
      // A signal that ends the command may reach this process a moment later.
      if ((attend(5ms) == 0 || !told) && waited < kPatience) continue;
      return spdlog::warn(
          "processes that the command left lose the mount, and files that they are writing end "
          "here; have the command `wait` for them");
    }
  }

  pb::JobStatus drain() {
    const Instant deadline_for_mount = std::chrono::steady_clock::now() + 1min;
    for (;;) {
      if (broken_) fail(EIO, "a part of the job has stopped");
      auto status = attempt([this] {
        const NodeClient node(job_.mounts()[0]);
        const auto keep_waiting = [&] {
          explain_the_wait(node);
          return attend(0s) != SIGINT && !broken_;
        };
        if (!node.drain(keep_waiting)) leave_draining();
        return node.status().job();
      });
      const int errnum = status ? 0 : status.error().errnum;
      // A node that was killed is on its way back.
      const bool restarting = errnum == ECONNRESET || errnum == ECONNREFUSED ||
                              (errnum == EINVAL && job_.is_restarting());
      if (!restarting || std::chrono::steady_clock::now() > deadline_for_mount)
        return std::move(status).or_throw();
      attend(20ms);
    }
  }

  // A log has no progress bar, and a scheduler's SIGKILL would leave no time to say this.
  void explain_the_wait(const NodeClient& node) {
    if (task_.rank != 0 || ::isatty(STDERR_FILENO) != 0 ||
        std::chrono::steady_clock::now() - command_ended_ < 2s || std::exchange(explained_, true)) {
      return;
    }
    const auto status = attempt([&] { return node.status(); });
    if (!status || !status->has_job()) return;
    spdlog::info("{}. If this is cut short, run: {}", summarise(status->job()),
                 job_.recovery_advice());
  }

  // The children notice that this process has gone, and finish by themselves.
  void leave_draining() const {
    if (broken_) fail(EIO, "a part of the job has stopped");
    spdlog::error("interrupted; the drain goes on in the background. If that is cut short, run: {}",
                  job_.recovery_advice());
    std::_Exit(kKilledBase + SIGINT);
  }

  void finish() {
    job_.release_mounts();
    command_ended_ = std::chrono::steady_clock::now();
    std::optional<pb::JobStatus> status;
    // While this host's mounts are up, tasks that start late can use them.
    // A scratch must last for them too.
    if (rendezvous_ && (task_.rank == 0 || workflow_) && last_signal_ == 0) {
      const auto arrived = attempt([this] { rendezvous_->await_all_tasks(); });
      if (!arrived && last_signal_ == 0) spdlog::warn("{}", arrived.error().message);
    }
    if (job_.has_nodes()) {
      while (!job_.take_mounts_back()) attend(10ms);
      if (job_.is_mounted() || job_.is_restarting()) status = drain();
      job_.stop_nodes();
    }
    job_.stop_coordinator();
    has_losses_ = status && !report_mishaps(*status);
    may_have_missed_the_mount_ = status && status->drained_bytes() == 0 && task_.rank == 0 &&
                                 arguments_.mount.empty() && directives_.lines.empty();
    if (status) print_summary(*status);
  }

  void print_summary(const pb::JobStatus& status) const {
    const std::chrono::duration<double> waited = std::chrono::steady_clock::now() - command_ended_;
    spdlog::info(
        "drained {} from {} node{} to {}; {} contested pages merged; {:.2f} s after the command",
        format_size({status.drained_bytes()}), status.nodes_size(),
        status.nodes_size() == 1 ? "" : "s", quote(global_path_.native()), status.contested_pages(),
        waited.count());
  }

  const RunArguments& arguments_;
  LaunchedTask task_;
  std::string preloads_;
  Directives directives_;
  Path global_path_;
  GlobalDir global_;
  LocalJob job_;
  std::optional<Rendezvous> rendezvous_;
  std::optional<Workflow> workflow_;  // In the task that has the host's nodes.
  SignalQueue signals_{SIGTERM, SIGINT, SIGHUP, SIGUSR1, SIGUSR2};
  sigset_t before_command_{};  // Signals that came too early to reach it.
  pid_t command_ = 0;
  int last_signal_ = 0;
  Instant command_ended_;
  bool explained_ = false;
  bool broken_ = false;
  bool may_have_missed_the_mount_ = false;
  bool has_losses_ = false;
};

}  // namespace

int run_command(RunArguments arguments) {
  const LaunchedTask task = LaunchedTask::detect().value_or(LaunchedTask{.on_one_host = true});
  std::string& job = arguments.node.job;
  if (job.empty()) job = task.tasks > 1 ? task.job : new_job_id();
  if (job.empty())
    fail(EINVAL, "this launcher does not name its job; give all tasks the same new --job");
  check_label("job id", job);
  if (is_batch_script_of_several_hosts())
    spdlog::warn("only this host of the job gets the mount; for all, use `srun warren run`");
  arguments.node.stage = std::filesystem::absolute(arguments.node.stage);
  return Run(arguments, task).run();
}

}  // namespace warren

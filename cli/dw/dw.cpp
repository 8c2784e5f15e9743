// The steps of a job's directives as commands, for a scheduler's hooks.
//
// `setup` leaves a process behind, the *keeper*, which does for the scratch what `warren run`
// would. It holds the lock on the host's state, and ends when a byte arrives on a FIFO there.
#include <fcntl.h>
#include <spdlog/spdlog.h>
#include <unistd.h>

#include <climits>
#include <csignal>

#include "cli/launcher.h"
#include "cli/process/account.h"
#include "cli/process/signal_queue.h"
#include "commands.h"
#include "warren/text.h"

namespace warren {
namespace {

constexpr const char* kStopFifo = "stop";
constexpr std::string_view kReady = "ready";

// A hook that forgets --user must not copy a user's paths as root.
void act_as_user(std::string user) {
  for (const char* variable : {"SLURM_JOB_UID", "FLUX_JOB_USERID"}) {
    const char* value = std::getenv(variable);  // NOLINT(concurrency-mt-unsafe)
    if (user.empty() && value != nullptr && ::geteuid() == 0) user = value;
  }
  if (user.empty()) return;
  Account::find(user).become();
  ::close_range(STDERR_FILENO + 1, ~0U, 0);
}

void redirect(int descriptor, const Path& to) {
  check(::dup2(open_file(to, O_RDWR | O_CREAT | O_APPEND).get(), descriptor), "dup2");
}

class Keeper {
 public:
  void set_up(const DwArguments& arguments, const Directives& directives) {
    const Path directory = arguments.place.directory();
    workflow_.emplace(arguments.place);
    listen_for_stop(directory / kStopFifo);
    // A hook is not over until nothing holds its output open.
    redirect(STDIN_FILENO, "/dev/null");
    redirect(STDOUT_FILENO, "/dev/null");
    redirect(STDERR_FILENO, directory / "log");
    check(::chdir("/"), "chdir");
    const Task keep_going = [this] {
      if (!attend(0s)) fail(EINTR, "the set-up was stopped");
    };
    workflow_->set_up(directives, {arguments.local_nodes, arguments.listen, keep_going});
  }

  void keep() {
    while (attend(1h)) continue;
  }

 private:
  void listen_for_stop(const Path& fifo) {
    ::unlink(fifo.c_str());
    check(::mkfifo(fifo.c_str(), S_IRUSR | S_IWUSR), "cannot create " + quote(fifo.native()));
    stop_ = open_file(fifo, O_RDWR);
    check(::fcntl(stop_.get(), F_SETOWN, ::getpid()), "fcntl");
    check(::fcntl(stop_.get(), F_SETFL, O_ASYNC), "fcntl");
  }

  // False if it is time to end.
  bool attend(Duration timeout) {
    if (signals_.take(timeout)) return false;
    if (const auto alive = attempt([this] { workflow_->supervise(); }); !alive)
      spdlog::error("{}", alive.error().message);
    return true;
  }

  SignalQueue signals_{SIGIO, SIGTERM, SIGINT, SIGHUP};
  Fd stop_;
  std::optional<Workflow> workflow_;
};

// `report` gets kReady or the error, and is closed.
int run_keeper(const DwArguments& arguments, const Directives& directives, Fd report) {
  ::setsid();
  std::ignore = std::signal(SIGPIPE, SIG_IGN);
  std::ignore = std::signal(SIGIO, SIG_DFL);  // It must not stay ignored.
  ::close_range(STDERR_FILENO + 1, report.get() - 1, 0);
  ::close_range(report.get() + 1, ~0U, 0);
  std::optional<Keeper> keeper(std::in_place);
  const auto ready = attempt([&] { keeper->set_up(arguments, directives); });
  if (!ready) keeper.reset();
  const std::string message(ready ? kReady : ready.error().message);
  std::ignore = ::write(report.get(), message.data(), std::min<size_t>(message.size(), PIPE_BUF));
  report = {};
  if (ready) keeper->keep();
  return ready ? EXIT_SUCCESS : EXIT_FAILURE;
}

int set_up(DwArguments arguments) {
  const Directives directives = arguments.sources.read(arguments.place.global);
  if (directives.lines.empty()) return EXIT_SUCCESS;
  arguments.listen = listen_endpoint(!attempt(public_address), arguments.listen);
  std::array<int, 2> ends{};
  check(::pipe2(ends.data(), O_CLOEXEC), "pipe");
  if (check(::fork(), "fork") == 0) return run_keeper(arguments, directives, Fd(ends[1]));
  ::close(ends[1]);
  const Fd report(ends[0]);
  std::string message(PIPE_BUF, '\0');
  message.resize(check(::read(report.get(), message.data(), message.size()), "read"));
  if (message != kReady) fail(EIO, message.empty() ? "the set-up was killed" : message);
  // Its warnings so far.
  fmt::print(stderr, "{}", read_file(arguments.place.directory() / "log"));
  return EXIT_SUCCESS;
}

int tear_down(const DwArguments& arguments) {
  const Path directory = arguments.place.directory();
  if (::access(directory.c_str(), F_OK) != 0) {
    // An epilog runs even where no prolog has.
    if (errno == ENOENT) return EXIT_SUCCESS;
    check(-1, "cannot reach " + quote(directory.native()));
  }
  if (const Fd fifo(::open((directory / kStopFifo).c_str(), O_WRONLY | O_NONBLOCK)); fifo) {
    std::ignore = std::signal(SIGPIPE, SIG_IGN);
    std::ignore = ::write(fifo.get(), "\n", 1);
    await_unlocked(directory / "lock");
  }
  Workflow(arguments.place).tear_down(arguments.discard);
  return EXIT_SUCCESS;
}

}  // namespace

int dw_command(DwArguments arguments) {
  act_as_user(arguments.user);
  WorkflowPlace& place = arguments.place;
  if (arguments.step == DwArguments::Step::check) {
    for (const DirectiveLine& line : arguments.sources.read(place.global).lines)
      fmt::print("#DW {}\n", line.text);
    return EXIT_SUCCESS;
  }
  if (place.host.empty()) place.host = host_label();
  check_label("job id", place.job);
  check_label("node name", place.host);
  place.stage = std::filesystem::absolute(place.stage.empty() ? default_stage() : place.stage);
  if (arguments.step == DwArguments::Step::environment) {
    for (const auto& [name, value] : Workflow::environment(place))
      fmt::print("{}{}={}\n", arguments.as_exports ? "export " : "", name, value);
    return EXIT_SUCCESS;
  }
  place.global = std::filesystem::absolute(place.global);
  return arguments.step == DwArguments::Step::set_up ? set_up(arguments) : tear_down(arguments);
}

}  // namespace warren

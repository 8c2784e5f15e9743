#include "child.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <spawn.h>
#include <spdlog/spdlog.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "warren/text.h"

namespace warren {
namespace {

constexpr int kMostQuickDeaths = 10;
constexpr Duration kQuick = 1s;

class Spawner {
 public:
  explicit Spawner(short flags) {
    posix_spawn_file_actions_init(&actions_);
    posix_spawnattr_init(&attributes_);
    posix_spawnattr_setflags(&attributes_, flags);
    sigset_t none;
    sigemptyset(&none);
    posix_spawnattr_setsigmask(&attributes_, &none);
  }
  Spawner(const Spawner&) = delete;
  Spawner& operator=(const Spawner&) = delete;
  ~Spawner() {
    posix_spawn_file_actions_destroy(&actions_);
    posix_spawnattr_destroy(&attributes_);
  }

  void inherit(const Fd& fd) { posix_spawn_file_actions_adddup2(&actions_, fd.get(), fd.get()); }
  void redirect(int fd, const Fd& to) { posix_spawn_file_actions_adddup2(&actions_, to.get(), fd); }
  void silence(int fd) { posix_spawn_file_actions_addopen(&actions_, fd, "/dev/null", O_RDWR, 0); }
  void enter(const Path& directory) {
    posix_spawn_file_actions_addchdir_np(&actions_, directory.c_str());
  }

  pid_t spawn(const std::string& program, const Words& words) const {
    std::vector<char*> argv;
    for (const std::string& word : words) argv.push_back(const_cast<char*>(word.c_str()));
    argv.push_back(nullptr);
    pid_t pid = 0;
    const int error =
        ::posix_spawnp(&pid, program.c_str(), &actions_, &attributes_, argv.data(), environ);
    if (error != 0) throw Failure(system_error(error, "cannot run " + quote(program)));
    return pid;
  }

 private:
  posix_spawn_file_actions_t actions_{};
  posix_spawnattr_t attributes_{};
};

}  // namespace

ProgramOutcome run_program(const Words& command) {
  const Fd output(check(::memfd_create("output", MFD_CLOEXEC), "memfd_create"));
  Spawner spawner(POSIX_SPAWN_SETSIGMASK);
  spawner.silence(STDIN_FILENO);
  spawner.redirect(STDOUT_FILENO, output);
  spawner.redirect(STDERR_FILENO, output);
  int status = 0;
  check(::waitpid(spawner.spawn(command.front(), command), &status, 0), "waitpid");
  return {status == 0, read_file(output.path())};
}

StartedCommand start_command(const Words& command, const Path& directory) {
  constexpr int kOutOfTheWay = 177;  // Of the numbers that scripts redirect.
  std::array<int, 2> ends{};
  check(::pipe2(ends.data(), O_CLOEXEC), "pipe");
  Fd lifeline(ends[0]);
  const Fd theirs(check(::fcntl(Fd(ends[1]).get(), F_DUPFD_CLOEXEC, kOutOfTheWay), "fcntl"));
  Spawner spawner(POSIX_SPAWN_SETSIGMASK);
  spawner.inherit(theirs);
  if (!directory.empty()) spawner.enter(directory);
  return {spawner.spawn(command.front(), command), std::move(lifeline)};
}

bool StartedCommand::has_processes_left() const {
  pollfd hangup{.fd = lifeline.get()};
  return ::poll(&hangup, 1, 0) == 0;
}

Child::Child(Words arguments, const Fd& global)
    : arguments_(std::move(arguments)), global_(global) {
  start();
}

void Child::start() {
  std::array<int, 2> ends{};
  check(::socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()), "socketpair");
  socket_ = Fd(ends[0]);
  const Fd theirs(ends[1]);
  // In a session of its own, it outlives a launcher that kills the task's process group.
  Spawner spawner(POSIX_SPAWN_SETSID);
  spawner.inherit(theirs);
  spawner.inherit(global_);
  spawner.silence(STDIN_FILENO);
  spawner.silence(STDOUT_FILENO);
  spawner.enter("/");
  Words words{"warren"};
  words.insert(words.end(), arguments_.begin(), arguments_.end());
  // `run` has applied the configuration already, and its command line may have overruled it.
  words.insert(words.end(), {"--config", "/dev/null"});
  words.insert(words.end(),
               {"--global", global_.path(), "--supervisor", std::to_string(theirs.get())});
  pid_ = spawner.spawn(std::filesystem::read_symlink("/proc/self/exe"), words);
  started_ = std::chrono::steady_clock::now();
}

void Child::set_option(const std::string& name, const std::string& value) {
  *std::next(std::find(arguments_.begin(), arguments_.end(), name)) = value;
}

std::string Child::receive() const {
  std::string message(65536, '\0');
  message.resize(std::max<ssize_t>(::recv(socket_.get(), message.data(), message.size(), 0), 0));
  return message;
}

void Child::fail_with(const std::string& last_words) {
  if (pid_ != 0) ::waitpid(std::exchange(pid_, 0), nullptr, 0);
  constexpr std::string_view kFailed = "failed ";
  fail(EIO, last_words.starts_with(kFailed) ? last_words.substr(kFailed.size())
                                            : fmt::format("`warren {}` has died", arguments_[0]));
}

std::string Child::await_ready() {
  constexpr std::string_view kReady = "ready ";
  const std::string message = receive();
  if (!message.starts_with(kReady)) fail_with(message);
  return message.substr(kReady.size());
}

bool Child::revive() {
  int status = 0;
  if (pid_ == 0 || ::waitpid(pid_, &status, WNOHANG) != pid_) return false;
  pid_ = 0;
  quick_deaths_ = std::chrono::steady_clock::now() - started_ < kQuick ? quick_deaths_ + 1 : 0;
  if (status == 0) return false;  // The command has unmounted it.
  if (!WIFSIGNALED(status) || quick_deaths_ > kMostQuickDeaths) {
    const std::string first = receive();
    fail_with(first.starts_with("ready") ? receive() : first);
  }
  spdlog::warn("`warren {}` was killed by signal {}; starting it again", arguments_[0],
               WTERMSIG(status));
  start();
  return true;
}

void Child::stop() {
  if (pid_ == 0) return;
  ::shutdown(socket_.get(), SHUT_WR);
  std::string last_words;
  for (std::string message = receive(); !message.empty(); message = receive()) last_words = message;
  int status = 0;
  ::waitpid(std::exchange(pid_, 0), &status, 0);
  if (status != 0) fail_with(last_words);
}

}  // namespace warren

#include "support/process.h"

#include <fmt/format.h>
#include <grp.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <map>
#include <mutex>
#include <semaphore>
#include <thread>

#include "support/sandbox.h"

namespace warren::testing {
namespace {

// Forks from a thread with a descriptor table of its own. A child of any other thread would close
// its copies of the test's descriptors, and FUSE turns each close into a FLUSH: that commits data
// early, and hangs while the coordinator is down.
class Launcher {
 public:
  static Launcher& instance() {
    static auto* const launcher = new Launcher;  // Never destroyed, as its thread never ends.
    return *launcher;
  }

  pid_t launch(const std::function<void()>& child) {
    const std::scoped_lock one_at_a_time(mutex_);
    child_ = &child;
    requested_.release();
    answered_.acquire();
    if (pid_ < 0) throw std::runtime_error("cannot fork");
    return pid_;
  }

 private:
  Launcher() {
    std::thread([this] { serve(); }).detach();
    answered_.acquire();
  }

  [[noreturn]] void serve() {
    checked(unshare(CLONE_FILES), "unshare descriptors");
    for (;;) {
      answered_.release();
      requested_.acquire();
      pid_ = fork();
      if (pid_ == 0) run_child();
    }
  }

  [[noreturn]] void run_child() const {
    try {
      (*child_)();
    } catch (const std::exception& error) {
      dprintf(STDERR_FILENO, "%s\n", error.what());
      _exit(1);
    }
    _exit(0);
  }

  std::mutex mutex_;
  std::binary_semaphore requested_{0};
  std::binary_semaphore answered_{0};
  const std::function<void()>* child_ = nullptr;
  pid_t pid_ = -1;
};

Path new_output_file() {
  static std::atomic<int> count = 0;
  Path path = scratch_root() / fmt::format("output-{}", ++count);
  write_file(path, "");
  return path;
}

void redirect(int fd, const Path& path, int flags) {
  checked(dup2(File(path, flags).fd(), fd), "dup2");
}

void execute(Command command) {
  if (command.prepare) command.prepare();
  if (!command.directory.empty()) fs::current_path(command.directory);
  std::vector<char*> argv;
  for (auto& argument : command.arguments) argv.push_back(argument.data());
  argv.push_back(nullptr);
  checked(execvp(argv[0], argv.data()), "execute " + command.arguments[0]);
}

std::string report(const Outcome& outcome) {
  return fmt::format("exit status {}\nstdout: {}\nstderr: {}", outcome.status, outcome.out,
                     outcome.err);
}

std::string_view field_text(std::string_view status, std::string_view name) {
  const std::string label = fmt::format("\n{}:\t", name);
  const size_t at = status.find(label);
  if (at == std::string_view::npos) throw std::runtime_error(fmt::format("no field {}", name));
  return status.substr(at + label.size());
}

}  // namespace

Arguments operator+(Arguments first, const Arguments& rest) {
  first.insert(first.end(), rest.begin(), rest.end());
  return first;
}

Verdict exited_with(const Outcome& outcome, int status) {
  return Verdict(outcome.status == status) << report(outcome);
}

Process::Process(const Command& command) : Process([&] { execute(command); }) {}

Process::Process(const std::function<void()>& body)
    : out_(new_output_file()), err_(new_output_file()), pid_(Launcher::instance().launch([&] {
        redirect(STDIN_FILENO, "/dev/null", O_RDONLY);
        redirect(STDOUT_FILENO, out_, O_WRONLY | O_APPEND);
        redirect(STDERR_FILENO, err_, O_WRONLY | O_APPEND);
        body();
      })) {}

Process::~Process() {
  signal(SIGKILL);
  // A process stuck in a request to a hung node ends only when the sandbox ends that node.
  std::ignore = eventually([&] { return !running(); }, Seconds(5));
  unlink(out_.c_str());
  unlink(err_.c_str());
}

void Process::start_launcher() { Launcher::instance(); }

bool Process::running() {
  if (int status = 0; !status_ && waitpid(pid_, &status, WNOHANG) == pid_) {
    status_ = WIFEXITED(status) ? WEXITSTATUS(status) : kSignalled + WTERMSIG(status);
  }
  return !status_;
}

std::string Process::out() const { return read_file(out_); }

std::string Process::err() const { return read_file(err_); }

void Process::signal(int number) {
  if (running()) kill(pid_, number);
}

Outcome Process::wait(Seconds limit) {
  if (!eventually([&] { return !running(); }, limit)) {
    std::string command = read_file(proc_directory(pid_) / "cmdline");
    std::ranges::replace(command, '\0', ' ');
    throw std::runtime_error(fmt::format("still running after {} s: {}\nstdout: {}\nstderr: {}",
                                         limit.count(), command, out(), err()));
  }
  return {*status_, out(), err()};
}

Outcome Process::stop(int signal_number) {
  signal(signal_number);
  return wait();
}

void Process::await_output(std::string_view text) {
  await(text, [&] { return !running() || contains(out(), text); });
  if (!contains(out(), text)) {
    throw std::runtime_error(fmt::format("ended before \"{}\": {}", text, report(wait())));
  }
}

void Process::await_blocked_in(long system_call) {
  await("a process to block", [&] {
    if (!running()) throw std::runtime_error("ended instead of blocking: " + report(wait()));
    return read_file(proc_directory(pid_) / "syscall").starts_with(fmt::format("{} ", system_call));
  });
}

Outcome run(const Command& command, Seconds limit) { return Process(command).wait(limit); }

std::string must_run(const Command& command, Seconds limit) {
  const Outcome outcome = run(command, limit);
  if (outcome.status != 0) {
    throw std::runtime_error(
        fmt::format("{}: {}", fmt::join(command.arguments, " "), report(outcome)));
  }
  return outcome.out;
}

std::string shell(const Path& directory, const std::string& script) {
  return must_run({{"sh", "-ec", script}, directory});
}

void announce(std::string_view text) {
  checked(write(STDOUT_FILENO, text.data(), text.size()), "announce");
}

void wait_to_be_killed() {
  for (;;) pause();
}

void become_nobody() {
  checked(setgroups(0, nullptr), "setgroups");
  checked(setgid(kNobody), "setgid");
  checked(setuid(kNobody), "setuid");
}

std::vector<pid_t> descendants() {
  std::multimap<pid_t, pid_t> children;
  for (const auto& name : list("/proc")) {
    if (name.find_first_not_of("0123456789") != std::string::npos) continue;
    const auto status = read_if_present(Path("/proc") / name / "status");
    if (!status || field_text(*status, "State").starts_with('Z')) continue;
    children.emplace(std::stoi(std::string(field_text(*status, "PPid"))), std::stoi(name));
  }
  std::vector<pid_t> found = {getpid()};
  for (size_t next = 0; next < found.size(); ++next) {
    for (auto [child, end] = children.equal_range(found[next]); child != end; ++child) {
      found.push_back(child->second);
    }
  }
  found.erase(found.begin());
  return found;
}

void kill_descendants() {
  std::ignore = eventually([] {
    const auto pids = descendants();
    for (const pid_t pid : pids) kill(pid, SIGKILL);
    return pids.empty();
  });
}

int64_t status_field(const Path& file, std::string_view name) {
  return std::stoll(std::string(field_text(read_file(file), name)));
}

Path proc_directory(pid_t pid) { return fmt::format("/proc/{}", pid); }

}  // namespace warren::testing

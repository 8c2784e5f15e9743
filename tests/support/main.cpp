// Runs the tests in a child process, so that a crash, a hang or Ctrl-C leaves no mount or process.

#include <gtest/gtest.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <iostream>

#include "support/process.h"
#include "support/sandbox.h"

namespace warren::testing {
namespace {

// Orphans stay our descendants, which is how they are found and ended.
void adopt_orphans() { checked(prctl(PR_SET_CHILD_SUBREAPER, 1), "prctl"); }

// Open to every user that a test may become.
Path make_common_directory(const Path& path) {
  fs::create_directory(path);
  fs::permissions(path, fs::perms::all | fs::perms::sticky_bit);
  return path;
}

// A daemon that a test goes on to kill has no other way to fail that test.
void send_sanitizer_reports_to(const Path& directory) {
  for (const char* variable : {"ASAN_OPTIONS", "UBSAN_OPTIONS", "TSAN_OPTIONS"}) {
    const char* given = std::getenv(variable);
    const std::string options =
        std::string(given != nullptr ? given : "") + ":log_path=" + (directory / "report").string();
    setenv(variable, options.c_str(), 1);
  }
}

// Returns whether there were any.
bool print_sanitizer_reports(const Path& directory) {
  for (const std::string& name : list(directory)) std::cerr << read_file(directory / name);
  return !list(directory).empty();
}

int run_tests(int argc, char** argv) {
  adopt_orphans();
  umask(022);
  setenv("WARREN_CONFIG", "/dev/null",
         1);  // Not the configuration of the site that runs the tests.
  Process::start_launcher();
  ::testing::InitGoogleTest(&argc, argv);
  return RUN_ALL_TESTS();
}

int await_tests(pid_t tests, const sigset_t& signals) {
  for (;;) {
    const int received = sigwaitinfo(&signals, nullptr);
    if (received > 0 && received != SIGCHLD) return kSignalled + received;
    if (int status = 0; waitpid(tests, &status, WNOHANG) == tests) {
      if (WIFEXITED(status)) return WEXITSTATUS(status);
      std::cerr << "the tests died of signal " << WTERMSIG(status) << '\n';
      return kSignalled + WTERMSIG(status);
    }
  }
}

int supervise(int argc, char** argv) {
  const Path& root = scratch_root();
  // The default stage, with the mounts of `warren run`, is then swept like the rest.
  setenv("TMPDIR", make_common_directory(root / "tmp").c_str(), 1);
  const Path reports = make_common_directory(root / "sanitizers");
  send_sanitizer_reports_to(reports);
  adopt_orphans();
  sigset_t signals;
  sigemptyset(&signals);
  for (const int number : {SIGCHLD, SIGINT, SIGTERM, SIGHUP}) sigaddset(&signals, number);
  sigprocmask(SIG_BLOCK, &signals, nullptr);
  const pid_t tests = checked(fork(), "fork");
  if (tests == 0) {
    sigprocmask(SIG_UNBLOCK, &signals, nullptr);
    return run_tests(argc, argv);
  }
  const int status = await_tests(tests, signals);
  kill_descendants();
  const bool reported = print_sanitizer_reports(reports);
  sweep(root);
  return reported && status == 0 ? 1 : status;
}

}  // namespace
}  // namespace warren::testing

int main(int argc, char** argv) try {
  return warren::testing::supervise(argc, argv);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}

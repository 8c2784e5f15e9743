// Runs the tests in a child process, so that a crash, a hang or Ctrl-C leaves no mount or process.

#include <gtest/gtest.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <iostream>

#include "support/process.h"
#include "support/sandbox.h"

namespace warren::testing {
namespace {

// Orphans stay our descendants, which is how they are found and ended.
void adopt_orphans() { checked(prctl(PR_SET_CHILD_SUBREAPER, 1), "prctl"); }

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
  sweep(root);
  return status;
}

}  // namespace
}  // namespace warren::testing

int main(int argc, char** argv) try {
  return warren::testing::supervise(argc, argv);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}

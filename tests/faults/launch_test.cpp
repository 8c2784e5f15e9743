// What a start must put up with: the leavings of a crashed launch, and nohup.

#include "faults/fault_test.h"

namespace warren::testing {
namespace {

class LaunchTest : public FaultTest {
 protected:
  // One of two tasks on one host.
  [[nodiscard]] Command task(int rank) const {
    Command command = run_script({}, R"(echo data >"$WARREN_MOUNT/$SLURM_PROCID")");
    command.arguments = Arguments{"env", "SLURM_STEP_NUM_TASKS=2", "SLURM_STEP_NUM_NODES=1",
                                  fmt::format("SLURM_PROCID={}", rank)} +
                        command.arguments;
    return command;
  }

  static Command under_nohup(Command command) {
    command.arguments = Arguments{"nohup"} + command.arguments;
    return command;
  }

  // Starts the second task, and returns once it has tried an endpoint that nobody serves any more.
  std::unique_ptr<Process> start_on_a_stale_endpoint(const Command& second) {
    const Path launch = global() / kJobDirectory / "run-job/launch";
    fs::create_directories(launch);
    must_run(warren_command({"keygen", launch / "key"}));
    const LoopbackSocket stale;
    write_file(launch / "endpoint", fmt::format("tcp://127.0.0.1:{}", stale.reserve_port()));
    write_file(launch / "task-1", "");
    stale.listen();
    auto process = std::make_unique<Process>(second);
    await("a connection to the stale endpoint", [&] { return stale.has_caller(); });
    return process;
  }

  void expect_the_launch_to_succeed(Process& second) {
    EXPECT_TRUE(succeeded(run(task(0))));
    EXPECT_TRUE(succeeded(second.wait()));
    EXPECT_EQ(list(global()), (Names{"0", "1"}));
  }
};

TEST_F(LaunchTest, ATaskPassesOverTheEndpointOfACrashedLaunch) {
  expect_the_launch_to_succeed(*start_on_a_stale_endpoint(task(1)));
}

// Both launches have one name. The second task is done with the first while that is still going on.
TEST_F(LaunchTest, TasksThatRunTwiceFormTwoJobs) {
  const auto twice = [this](int rank) {
    const std::string script = R"(
      cd $WARREN_MOUNT
      if [[ ! -e $SLURM_PROCID ]]; then
        : >$SLURM_PROCID
        ((SLURM_PROCID == 1)) || until [[ -e $BETWEEN ]]; do sleep 0.01; done
      else
        [[ $SLURM_PROCID == 0 || -e 0 ]] && : >second-$SLURM_PROCID
      fi)";
    Command command = run_script({}, script);
    command.arguments = Arguments{"env",
                                  "SLURM_STEP_NUM_TASKS=2",
                                  "SLURM_STEP_NUM_NODES=1",
                                  fmt::format("SLURM_PROCID={}", rank),
                                  "BETWEEN=" + (sandbox().root() / "between").native(),
                                  "bash",
                                  "-ec",
                                  R"("$@"; : >$BETWEEN; "$@")",
                                  "bash"} +
                        command.arguments;
    return command;
  };
  Process first(twice(0));
  await("the first task's command",
        [&] { return present(global() / kJobDirectory / "run-job/launch/task-0"); });
  Process second(twice(1));
  for (Process* task : {&first, &second}) EXPECT_TRUE(succeeded(task->wait()));
  EXPECT_EQ(list(global()), (Names{"0", "1", "second-0", "second-1"}));
}

TEST_F(LaunchTest, ATaskUnderNohupOutlivesItsTerminal) {
  const auto second = start_on_a_stale_endpoint(under_nohup(task(1)));
  second->signal(SIGHUP);
  expect_the_launch_to_succeed(*second);
}

TEST_F(LaunchTest, DaemonsUnderNohupOutliveTheirTerminal) {
  start({.nodes = 1, .paused = true, .prepare_host = [](int) {
           std::ignore = std::signal(SIGHUP, SIG_IGN);
         }});
  write_file(on(0) / "before", "data");
  job().coordinator().signal(SIGHUP);
  job().node(0).signal(SIGHUP);
  write_file(on(0) / "after", "data");
  // A process that took the signal would be draining by now, and then end.
  EXPECT_EQ(job().status().drained_bytes, 0);
  job().drain();
  write_file(on(0) / "later", "data");
  EXPECT_TRUE(job().coordinator().running());
  EXPECT_TRUE(job().node(0).running());
}

TEST_F(LaunchTest, OtherwiseAHangupEndsANodeInGoodOrder) {
  start({.nodes = 1, .paused = true, .prepare_host = [](int) {
           std::ignore = std::signal(SIGHUP, SIG_DFL);
         }});
  write_file(on(0) / "f", "data");
  EXPECT_TRUE(succeeded(job().node(0).stop(SIGHUP)));
  EXPECT_TRUE(holds(global() / "f", "data"));
  job().kill();
}

}  // namespace
}  // namespace warren::testing

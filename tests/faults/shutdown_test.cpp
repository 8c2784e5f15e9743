// The scheduler ends the job: SIGTERM first, then SIGKILL.

#include "faults/fault_test.h"

namespace warren::testing {
namespace {

class ShutdownTest : public FaultTest {
 protected:
  [[nodiscard]] std::string list_jobs() const {
    return must_run(warren_command({"jobs", "--global", global()}));
  }
};

TEST_F(ShutdownTest, TheCommandGetsSigtermAndItsLastCheckpointDrainsAtFullSpeed) {
  const std::string data = pattern(1, 8 * kMiB);
  write_file(sandbox().root() / "input", data);
  Process job(run_script({"--drain-rate", "32K"}, R"(
    "$WARREN" pause "$WARREN_MOUNT"
    trap 'cp input "$WARREN_MOUNT/last"; exit 0' TERM
    echo early >"$WARREN_MOUNT/first"
    echo ready
    while sleep 0.01; do :; done)"));
  job.await_output("ready");
  EXPECT_TRUE(succeeded(job.stop(SIGTERM)));
  EXPECT_EQ(list(global()), (Names{"first", "last"}));
  EXPECT_TRUE(holds(global() / "last", data));
}

// SIGKILL may come before the command has made up its mind.
TEST_F(ShutdownTest, SigtermLiftsThePauseAndTheRateCapWhileTheCommandStillRuns) {
  Process job(run_script({"--drain-rate", "32K"}, R"(
    trap '' TERM
    "$WARREN" pause "$WARREN_MOUNT"
    head -c 8M /dev/urandom >"$WARREN_MOUNT/f"
    echo ready
    until [[ -e global/f ]]; do sleep 0.01; done)"));
  job.await_output("ready");
  EXPECT_TRUE(succeeded(job.stop(SIGTERM)));
  EXPECT_EQ(status_of(global() / "f").st_size, 8 * kMiB);
}

TEST_F(ShutdownTest, SigtermDrainsOldestFirst) {
  constexpr int kFiles = 12;
  start({.paused = true});
  for (int i = 0; i < kFiles; ++i) {
    write_file(on(i % job().nodes()) / std::to_string(i), pattern(i, (kFiles - i) * 200 * kKiB));
  }
  Observer observer([&] {
    for (int i = 1; i < kFiles; ++i) {
      if (present(global() / std::to_string(i)) && !present(global() / std::to_string(i - 1))) {
        throw std::runtime_error(fmt::format("file {} overtook the one before it", i));
      }
    }
  });
  for (int node = 0; node < job().nodes(); ++node) job().node(node).signal(SIGTERM);
  for (int node = 0; node < job().nodes(); ++node) EXPECT_TRUE(succeeded(job().node(node).wait()));
  observer.stop();
  EXPECT_EQ(list_user_files(global()).size(), kFiles);
  job().kill();
}

// Somebody tidies up with umount instead of `warren unmount`.
TEST_F(ShutdownTest, ANodeThatIsUnmountedFromOutsideDrainsFirst) {
  start({.nodes = 1, .paused = true});
  write_file(on(0) / "f", "the only copy");
  must_run({{"fusermount3", "-u", on(0)}});
  EXPECT_TRUE(succeeded(job().node(0).wait()));
  EXPECT_TRUE(holds(global() / "f", "the only copy"));
  job().kill();
}

TEST_F(ShutdownTest, WhatRunStartedFinishesTheDrainWhenRunIsKilled) {
  Process job(run_script({}, R"(
    "$WARREN" pause "$WARREN_MOUNT"
    echo data >"$WARREN_MOUNT/f"
    kill -KILL $PPID)"));
  EXPECT_TRUE(exited_with(job.wait(), kSignalled + SIGKILL));
  await("every process to end", [] { return descendants().empty(); });
  EXPECT_EQ(list(global()), Names{"f"});
  EXPECT_TRUE(holds(global() / "f", "data\n"));
  EXPECT_EQ(mounts_under(sandbox().root()), std::vector<Path>{});
}

TEST_F(ShutdownTest, JobsShowsAJobThatEndedUndrainedAndWhatToRun) {
  EXPECT_FALSE(contains(list_jobs(), "test-job"));
  start({.paused = true});
  const Tree seen = change_everything();
  await_journal_on_global();
  const std::string while_running = list_jobs();
  for (const char* part : {"test-job", "running"}) EXPECT_TRUE(contains(while_running, part));
  EXPECT_FALSE(contains(while_running, "warren recover"));

  job().kill();
  const std::string once_killed = list_jobs();
  EXPECT_TRUE(contains(once_killed, "undrained"));
  EXPECT_TRUE(succeeded(follow_advice(once_killed)));
  EXPECT_TRUE(global_is(seen));
  EXPECT_FALSE(contains(list_jobs(), "test-job"));
}

TEST_F(ShutdownTest, JobsListsTheOthersBesideOneWhoseJournalIsUnreadable) {
  start({.nodes = 1});
  write_file(sandbox().make_directory(global() / kJobDirectory / "broken") / "journal", "rubbish");
  const std::string listing = list_jobs();
  for (const char* name : {"broken", "test-job"}) EXPECT_TRUE(contains(listing, name));
}

}  // namespace
}  // namespace warren::testing

// A killed node or coordinator, run again with the same arguments, resumes the job.

#include <sys/file.h>
#include <sys/syscall.h>

#include "faults/fault_test.h"

namespace warren::testing {
namespace {

int try_range_lock(const File& file, short type) {
  struct flock first_page = {.l_type = type, .l_whence = SEEK_SET, .l_len = kPage};
  return error_of(fcntl(file.fd(), F_OFD_SETLK, &first_page));
}

int try_flock(const File& file, int operation) {
  return error_of(flock(file.fd(), operation | LOCK_NB));
}

class ResumeTest : public FaultTest {
 protected:
  void restart_coordinator() {
    job().coordinator().stop(SIGKILL);
    job().start_coordinator();
  }

  std::function<void()> lock_and_exit(int node) {
    return [file = on(node) / "f"] { checked(flock(File(file, O_RDWR).fd(), LOCK_EX), "flock"); };
  }
};

TEST_F(ResumeTest, LocksRideThroughCoordinatorRestarts) {
  start({.nodes = 2});
  const File holder = File::create(on(0) / "f");
  const File rival(on(1) / "f", O_RDWR);
  ASSERT_EQ(try_range_lock(holder, F_WRLCK), 0);
  ASSERT_EQ(try_flock(holder, LOCK_EX), 0);
  // The second restart reads what the first one wrote.
  for (int restart = 0; restart < 2; ++restart) {
    restart_coordinator();
    EXPECT_EQ(try_range_lock(rival, F_RDLCK), EAGAIN);
    EXPECT_EQ(try_flock(rival, LOCK_SH), EAGAIN);
  }
  ASSERT_EQ(try_range_lock(holder, F_UNLCK), 0);
  ASSERT_EQ(try_flock(holder, LOCK_UN), 0);
  restart_coordinator();
  EXPECT_EQ(try_range_lock(rival, F_WRLCK), 0);
  EXPECT_EQ(try_flock(rival, LOCK_EX), 0);
}

TEST_F(ResumeTest, AWaitForALockRidesThroughACoordinatorRestart) {
  start({.nodes = 2});
  const File holder = File::create(on(0) / "f");
  ASSERT_EQ(try_flock(holder, LOCK_EX), 0);
  Process waiter(lock_and_exit(1));
  waiter.await_blocked_in(SYS_flock);
  restart_coordinator();
  write_file(on(1) / "other", "the waiter's node is back in touch");
  EXPECT_TRUE(waiter.running());
  ASSERT_EQ(try_flock(holder, LOCK_UN), 0);
  EXPECT_TRUE(succeeded(waiter.wait()));
}

TEST_F(ResumeTest, ARestartedNodesDescriptorsFailAndItsLocksAreReleased) {
  start({.nodes = 2});
  const File holder = File::create(on(0) / "f");
  ASSERT_EQ(try_flock(holder, LOCK_EX), 0);
  Process waiter(lock_and_exit(1));
  waiter.await_blocked_in(SYS_flock);
  job().restart_node(0);
  EXPECT_TRUE(succeeded(waiter.wait()));
  EXPECT_EQ(error_from([&] { holder.write("too late"); }), ENOTCONN);
  EXPECT_EQ(mounts_under(on(0)).size(), 1) << "the stale mount is left under the new one";
}

// A call that is sent again must not take effect again.
TEST_F(ResumeTest, CallsTakeEffectOnceAcrossCoordinatorRestarts) {
  start({.nodes = 2});
  std::atomic<int> rounds = 0;
  std::string appended;
  Observer application([&] {
    const std::string name = std::to_string(rounds);
    checked(mkdir((on(0) / "d").c_str(), 0777), "mkdir");
    File(on(1) / "d/f", O_WRONLY | O_CREAT | O_EXCL).close();
    fs::rename(on(0) / "d", on(0) / name);
    checked(unlink((on(1) / name / "f").c_str()), "unlink");
    checked(rmdir((on(0) / name).c_str()), "rmdir");
    append_file(on(rounds % 2) / "log", name + "\n");
    appended += name + "\n";
    ++rounds;
  });
  for (int restart = 0; restart < 5; ++restart) {
    const int goal = rounds + 3;
    if (!eventually([&] { return rounds >= goal; })) break;
    restart_coordinator();
  }
  application.stop();
  job().finish();
  EXPECT_GE(rounds, 15);
  EXPECT_EQ(list(global()), Names{"log"});
  EXPECT_TRUE(holds(global() / "log", appended));
}

TEST_F(ResumeTest, AnUnlinkedOpenFileRidesThroughACoordinatorRestart) {
  start({.nodes = 2});
  const File writer = File::create(on(0) / "f");
  writer.write("drained ");
  writer.sync();
  const File reader(on(1) / "f", O_RDONLY);
  fs::remove(on(0) / "f");
  job().drain();
  restart_coordinator();
  writer.write("and staged");
  EXPECT_EQ(reader.read_all(), "drained and staged");
}

TEST_F(ResumeTest, AJobThatWasKilledWholeResumesStillPaused) {
  start({.paused = true});
  const Tree seen = change_everything();
  job().kill();
  for (int node = 0; node < job().nodes(); ++node) job().start_node(node);
  job().start_coordinator();
  for (int node = 0; node < job().nodes(); ++node) job().await_mount(node);
  EXPECT_TRUE(job().status().paused);
  EXPECT_TRUE(same_tree(snapshot(on(2)), seen));
  job().finish();
  EXPECT_TRUE(global_is(seen));
}

TEST_F(ResumeTest, ACoordinatorWithoutItsStateResumesFromGlobal) {
  start({.paused = true});
  const Tree seen = change_everything();
  job().pause();  // Ordered behind the releases of what was just read.
  await_journal_on_global();
  job().kill();
  fs::remove_all(local_journal().parent_path());
  job().start();
  job().finish();
  EXPECT_TRUE(global_is(seen));
}

TEST_F(ResumeTest, FsyncToTheStageLeavesGlobalAloneAndSurvivesAKill) {
  start({.nodes = 1, .mount_options = {"--fsync", "stage"}, .paused = true});
  const File file = File::create(on(0) / "f");
  file.write("synced");
  file.sync();
  EXPECT_EQ(list_user_files(global()), Names{});
  job().kill();
  job().start();
  job().finish();
  EXPECT_TRUE(holds(global() / "f", "synced"));
}

// The parameter is the subcommand of the process to kill.
class RunRestartTest : public FaultTest, public ::testing::WithParamInterface<std::string> {
 protected:
  static pid_t victim() {
    for (const pid_t pid : descendants()) {
      const std::string words = read_if_present(proc_directory(pid) / "cmdline").value_or("");
      if (words.substr(words.find('\0') + 1).starts_with(GetParam() + '\0')) return pid;
    }
    throw std::runtime_error("found no `warren " + GetParam() + "`");
  }

  void expect_clean_end(Process& job) {
    const Outcome outcome = job.wait();
    EXPECT_TRUE(succeeded(outcome));
    EXPECT_TRUE(contains(outcome.err, "killed"));
    EXPECT_EQ(descendants(), std::vector<pid_t>{});
    EXPECT_EQ(mounts_under(sandbox().root()), std::vector<Path>{});
    EXPECT_EQ(list(run_stage()), Names{});
    EXPECT_FALSE(present(global() / kJobDirectory));
  }
};

TEST_P(RunRestartTest, WhileTheCommandRuns) {
  Process job(run_script({}, R"(
    "$WARREN" pause "$WARREN_MOUNT"
    echo before >"$WARREN_MOUNT/f"
    echo ready
    until [[ -e killed && -e $WARREN_MOUNT/f ]]; do sleep 0.01; done
    echo after >>"$WARREN_MOUNT/f")"));
  job.await_output("ready");
  const pid_t pid = victim();
  checked(kill(pid, SIGKILL), "kill");
  await("the process to be gone", [&] { return !present(proc_directory(pid)); });
  write_file(sandbox().root() / "killed", "");
  expect_clean_end(job);
  EXPECT_TRUE(holds(global() / "f", "before\nafter\n"));
}

TEST_P(RunRestartTest, DuringTheFinalDrain) {
  const std::string data = pattern(1, 6 * kMiB);
  write_file(sandbox().root() / "input", data);
  Process job(run_script({"--drain-rate", "4M"}, R"(
    "$WARREN" pause "$WARREN_MOUNT"
    cp input "$WARREN_MOUNT/f")"));
  await("the drain to begin", [&] { return disk_use(global()) >= kMiB; });
  checked(kill(victim(), SIGKILL), "kill");
  expect_clean_end(job);
  EXPECT_TRUE(holds(global() / "f", data));
}

INSTANTIATE_TEST_SUITE_P(Killed, RunRestartTest, ::testing::Values("coordinator", "mount"),
                         [](const auto& test) { return test.param; });

}  // namespace
}  // namespace warren::testing

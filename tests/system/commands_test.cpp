// keygen, coordinator, mount, status, pause, resume, drain and unmount.

#include <fmt/core.h>

#include <algorithm>
#include <csignal>

#include "support/fixtures.h"

namespace warren::testing {
namespace {

using CommandTest = JobTest;

TEST_F(CommandTest, HelpNamesEveryCommand) {
  const std::string help = must_run(warren_command({"--help"}));
  for (const char* command :
       {"run", "keygen", "coordinator", "mount", "status", "pause", "resume", "drain", "unmount"}) {
    EXPECT_TRUE(contains(help, command));
    EXPECT_TRUE(succeeded(run(warren_command({command, "--help"}))));
  }
}

TEST_F(CommandTest, KeygenMakesAFreshPrivateKey) {
  const Path first = sandbox().root() / "first";
  const Path second = sandbox().root() / "second";
  must_run(warren_command({"keygen", first}));
  must_run(warren_command({"keygen", second}));
  EXPECT_EQ(permissions_of(first) & (S_IRWXG | S_IRWXO), 0);
  EXPECT_NE(read_file(first), read_file(second));
}

TEST_F(CommandTest, ANodeMayStartBeforeTheCoordinator) {
  prepare({.nodes = 1});
  job().start_node(0);
  // ZeroMQ's threads start with the first socket.
  await("the node to call the coordinator",
        [&] { return list(proc_directory(job().node(0).pid()) / "task").size() > 1; });
  job().start_coordinator();
  job().await_mount(0);
  write_file(on(0) / "f", "early");
  job().finish();
  EXPECT_TRUE(holds(global() / "f", "early"));
}

TEST_F(CommandTest, ANodeThatJoinsLateSeesUndrainedWork) {
  prepare({.nodes = 2});
  job().start_coordinator();
  job().start_node(0);
  job().await_mount(0);
  job().pause();
  write_file(on(0) / "f", "before you came");
  job().start_node(1);
  job().await_mount(1);
  EXPECT_TRUE(holds(on(1) / "f", "before you came"));
  EXPECT_TRUE(job().status(1).paused);
}

TEST_F(CommandTest, StatusDescribesTheJobAndTheNode) {
  start({.nodes = 2, .mount_options = {"--capacity", "32M"}});
  const Status status = job().status(1);
  EXPECT_EQ(status.job, "test-job");
  EXPECT_EQ(status.node, "node1");
  EXPECT_FALSE(status.paused);
  EXPECT_EQ(status.backlog_bytes, 0);
  EXPECT_EQ(status.errors, Names{});
  Names nodes;
  for (const auto& node : status.nodes) nodes.push_back(node.name);
  std::ranges::sort(nodes);
  EXPECT_EQ(nodes, (Names{"node0", "node1"}));
  EXPECT_TRUE(status.stage.path.starts_with(job().stage(1).string())) << status.stage.path;
  EXPECT_EQ(status.stage.capacity_bytes, 32 * kMiB);
  EXPECT_TRUE(status.engine.io == "io_uring" || status.engine.io == "threads") << status.engine.io;

  const std::string text = must_run(warren_command({"status", on(1)}));
  for (const auto& part : Names{"test-job", "node0", "node1", status.engine.io}) {
    EXPECT_TRUE(contains(text, part));
  }
}

TEST_F(CommandTest, StatusFollowsBytesFromBacklogToDrained) {
  start({.nodes = 2, .paused = true});
  write_file(on(0) / "f", pattern(1, 3 * kMiB));
  const Status before = job().status(1);
  EXPECT_EQ(before.backlog_bytes, 3 * kMiB);
  EXPECT_EQ(before.drained_bytes, 0);
  EXPECT_GT(before.pending_steps, 0);
  EXPECT_GE(job().status(0).stage.used_bytes, 3 * kMiB);

  job().drain();
  const Status after = job().status(1);
  EXPECT_EQ(after.backlog_bytes, 0);
  EXPECT_EQ(after.drained_bytes, 3 * kMiB);
  EXPECT_EQ(after.pending_steps, 0);
  EXPECT_EQ(after.contested_pages, 0);
}

TEST_F(CommandTest, SizesAreBinaryUnlessWrittenAsDecimal) {
  const std::vector<std::pair<std::string, int64_t>> sizes = {
      {"64M", 64 * kMiB}, {"64mib", 64 * kMiB}, {"64MB", 64'000'000}, {"0.5g", 512 * kMiB}};
  for (const auto& [text, bytes] : sizes) {
    start({.nodes = 1, .mount_options = {"--capacity", text}, .id = "job-" + text});
    EXPECT_EQ(job().status().stage.capacity_bytes, bytes) << text;
    job().finish();
  }
}

TEST_F(CommandTest, PauseHoldsTheWholeJobUntilResume) {
  start();
  job().pause(1);
  write_file(on(0) / "f", "held");
  for (int node = 0; node < job().nodes(); ++node) {
    EXPECT_TRUE(job().status(node).paused);
    EXPECT_TRUE(holds(on(node) / "f", "held"));
  }
  EXPECT_EQ(list_user_files(global()), Names{});

  job().resume(2);
  EXPECT_FALSE(job().status(0).paused);
  EXPECT_TRUE(eventually([&] { return read_if_present(global() / "f") == "held"; }));
}

TEST_F(CommandTest, DrainCoversEveryNodeAndOpenFilesAndKeepsThePause) {
  start({.paused = true});
  write_file(on(1) / "closed", "one");
  const File open = File::create(on(2) / "open");
  open.write("two");
  job().drain(0);
  EXPECT_TRUE(holds(global() / "closed", "one"));
  EXPECT_TRUE(holds(global() / "open", "two"));
  EXPECT_TRUE(job().status().paused);
}

TEST_F(CommandTest, DrainFailsWhenItsTimeRunsOut) {
  start({.nodes = 1, .mount_options = {"--drain-rate", "16K"}});
  write_file(on(0) / "f", pattern(1, 16 * kMiB));
  const Outcome outcome = run(warren_command({"drain", on(0), "--timeout", "1"}));
  EXPECT_NE(outcome.status, 0);
  EXPECT_NE(outcome.err, "");
  EXPECT_FALSE(present(global() / "f"));
  job().kill();
}

TEST_F(CommandTest, UnmountDrainsFirstAndTheOtherNodesCarryOn) {
  start({.paused = true});
  const std::string data = pattern(1, 2 * kMiB + 1);
  write_file(on(1) / "f", data);
  job().unmount(1);
  EXPECT_TRUE(holds(global() / "f", data));
  EXPECT_EQ(list(on(1)), Names{});
  EXPECT_EQ(list(job().stage(1)), Names{});

  append_file(on(2) / "f", "more");
  EXPECT_TRUE(holds(on(0) / "f", data + "more"));
  job().finish();
  EXPECT_TRUE(holds(global() / "f", data + "more"));
}

// A scheduler sends SIGTERM shortly before SIGKILL, so there is no time for the rate limit.
TEST_F(CommandTest, SigtermDrainsANodeAtFullSpeed) {
  start({.nodes = 1, .mount_options = {"--drain-rate", "16K"}, .paused = true});
  const std::string data = pattern(1, 16 * kMiB);
  write_file(on(0) / "f", data);
  EXPECT_TRUE(succeeded(job().node(0).stop(SIGTERM)));
  EXPECT_TRUE(holds(global() / "f", data));
  EXPECT_EQ(mounts_under(sandbox().root()), std::vector<Path>{});
  EXPECT_TRUE(succeeded(job().coordinator().stop(SIGTERM)));
  EXPECT_EQ(list(global()), Names{"f"});
  job().kill();
}

TEST_F(CommandTest, SigtermMakesTheCoordinatorDrainTheJob) {
  start({.nodes = 2, .paused = true});
  write_file(on(0) / "a", "one");
  write_file(on(1) / "b", "two");
  EXPECT_TRUE(succeeded(job().coordinator().stop(SIGTERM)));
  // The job directory stays, because the nodes go on once a coordinator is back.
  EXPECT_EQ(list(global()), (Names{".warren", "a", "b"}));
  EXPECT_TRUE(holds(global() / "a", "one"));
  EXPECT_TRUE(holds(global() / "b", "two"));
  job().kill();
}

TEST_F(CommandTest, ACleanEndLeavesOnlyTheJobsFiles) {
  start();
  for (int node = 0; node < job().nodes(); ++node) {
    write_file(on(node) / fmt::format("f{}", node), "kept");
    write_file(on(node) / "scratch", "dropped");
    fs::remove(on(node) / "scratch");
  }
  job().drain();
  EXPECT_EQ(list(on(0)), (Names{"f0", "f1", "f2"})) << "the mount hides the job directory";
  job().finish();
  EXPECT_EQ(list(global()), (Names{"f0", "f1", "f2"}));
  EXPECT_EQ(descendants(), std::vector<pid_t>{});
}

TEST_F(CommandTest, TwoJobsShareOneGlobal) {
  start({.nodes = 1, .paused = true});
  Job other(sandbox(), {.nodes = 1, .id = "other-job"});
  other.start();
  write_file(on(0) / "mine", "one");
  write_file(other.mount(0) / "theirs", "two");
  other.finish();
  EXPECT_EQ(list_user_files(global()), Names{"theirs"});
  job().finish();
  EXPECT_EQ(list(global()), (Names{"mine", "theirs"}));
  EXPECT_TRUE(holds(global() / "mine", "one"));
}

TEST_F(CommandTest, TheMountMayCoverGlobalItself) {
  write_file(global() / "old", "0123456789");
  const File beneath(global(), O_RDONLY | O_DIRECTORY);
  const Path real_global = fmt::format("/proc/self/fd/{}", beneath.fd());
  start({.nodes = 1, .paused = true, .mount_over_global = true});

  patch_file(global() / "old", 2, "xx");
  write_file(global() / "new", "fresh");
  EXPECT_TRUE(holds(global() / "old", "01xx456789"));
  EXPECT_FALSE(present(real_global / "new"));
  job().drain();
  EXPECT_TRUE(holds(real_global / "new", "fresh"));

  job().finish();
  EXPECT_EQ(mounts_under(global()), std::vector<Path>{});
  EXPECT_EQ(list(global()), (Names{"new", "old"}));
  EXPECT_TRUE(holds(global() / "old", "01xx456789"));
}

using RestartTest = JobTest;

TEST_F(RestartTest, ApplicationsRideThroughACoordinatorRestart) {
  start({.nodes = 2, .paused = true});
  write_file(on(0) / "closed", "one");
  File open = File::create(on(1) / "open");
  open.write("before ");
  job().coordinator().stop(SIGKILL);
  job().start_coordinator();
  open.write("after");
  open.close();
  EXPECT_TRUE(holds(on(1) / "closed", "one"));
  EXPECT_TRUE(holds(on(0) / "open", "before after"));
  job().finish();
  EXPECT_TRUE(holds(global() / "closed", "one"));
  EXPECT_TRUE(holds(global() / "open", "before after"));
}

TEST_F(RestartTest, AKilledNodeResumesWithEveryWriteThatReturned) {
  start({.nodes = 2, .paused = true});
  const std::string data = pattern(1, 3 * kMiB);
  write_file(on(0) / "closed", data);
  {
    const File open = File::create(on(0) / "open");
    open.write("never closed");
    job().node(0).stop(SIGKILL);
  }
  job().start_node(0);
  job().await_mount(0);
  EXPECT_TRUE(holds(on(1) / "closed", data));
  job().finish();
  EXPECT_TRUE(holds(global() / "closed", data));
  EXPECT_TRUE(holds(global() / "open", "never closed"));
}

}  // namespace
}  // namespace warren::testing

// A node, the coordinator or global stops answering, and later goes on.

#include <sys/file.h>

#include "faults/fault_test.h"

namespace warren::testing {
namespace {

using SilenceTest = FaultTest;

TEST_F(SilenceTest, WhatNeedsASilentWriterFailsNamingItAndTheRestGoesOn) {
  start({.paused = true});
  File held = File::create(on(1) / "held");
  held.write("data");
  freeze(job().node(1));
  Process drain(warren_command({"drain", on(2)}));

  write_file(on(0) / "other", "unaffected");
  EXPECT_TRUE(holds(on(2) / "other", "unaffected"));
  EXPECT_EQ(error_from([&] { read_file(on(0) / "held"); }), EIO);
  EXPECT_TRUE(failed_naming(drain.wait(), {node_name(1), "declare-dead"}));
  EXPECT_EQ(job().status().of(1).state, "silent");

  job().node(1).signal(SIGCONT);
  held.write(" and more");
  held.close();
  job().drain();
  EXPECT_TRUE(holds(global() / "held", "data and more"));
  EXPECT_EQ(job().status().errors, Names{});
}

// As under `scontrol suspend`. The coordinator wakes first, and has heard nothing for long.
TEST_F(SilenceTest, ASuspendedJobGoesOnWithoutAnError) {
  start({.nodes = 2});
  const File held = File::create(on(1) / "held");
  held.write("data");
  freeze(job().node(1));
  auto reading = std::async(std::launch::async, [&] { return read_file(on(0) / "held"); });
  ASSERT_EQ(reading.wait_for(Seconds(1)), std::future_status::timeout);
  freeze(job().coordinator());
  EXPECT_EQ(reading.wait_for(Seconds(21)), std::future_status::timeout);
  job().coordinator().signal(SIGCONT);
  EXPECT_EQ(job().status().errors, Names{});
  job().node(1).signal(SIGCONT);
  EXPECT_EQ(reading.get(), "data");
}

TEST_F(SilenceTest, ASilentNodesClosedFileFailsReadsAndLaterFsyncs) {
  start({.nodes = 2, .paused = true});
  write_file(on(1) / "closed", "data");
  freeze(job().node(1));
  const File later = File::create(on(0) / "later");
  later.write("marker");
  in_parallel(2, [&](int which) {
    EXPECT_EQ(error_from([&] { which == 0 ? later.sync() : void(read_file(on(0) / "closed")); }),
              EIO);
  });
  EXPECT_TRUE(mentions(job().status().errors, node_name(1)));
  EXPECT_EQ(list_user_files(global()), Names{});

  job().node(1).signal(SIGCONT);
  await_state(1, "up");
  later.sync();
  EXPECT_TRUE(holds(global() / "closed", "data"));
}

TEST_F(SilenceTest, ASilentNodeThatHoldsNothingHoldsNothingUp) {
  start();
  freeze(job().node(2));
  await_state(2, "silent");
  for (int i = 0; i < 6; ++i) write_file(on(0) / std::to_string(i), "");
  kContested.write("rdwr", {on(0) / "contested", on(1) / "contested"});
  job().drain();
  EXPECT_EQ(kContested.wrong_bytes(global() / "contested"), 0);
  job().node(2).signal(SIGCONT);
}

TEST_F(SilenceTest, DeclareDeadRefusesANodeThatAnswersOrDoesNotExist) {
  start({.nodes = 2});
  for (const std::string& name : {node_name(1), std::string("stranger")}) {
    EXPECT_TRUE(failed_naming(run(warren_command({"declare-dead", on(0), name})), {name}));
  }
  EXPECT_EQ(job().status().of(1).state, "up");
}

TEST_F(SilenceTest, DeclaringANodeDeadReleasesItsLocks) {
  start({.nodes = 2});
  const File holder = File::create(on(1) / "f");
  checked(flock(holder.fd(), LOCK_EX), "flock");
  const File rival(on(0) / "f", O_RDONLY);
  job().destroy_node(1);
  EXPECT_EQ(error_of(flock(rival.fd(), LOCK_EX | LOCK_NB)), EAGAIN);
  declare_dead(1);
  EXPECT_EQ(error_of(flock(rival.fd(), LOCK_EX | LOCK_NB)), 0);
}

TEST_F(SilenceTest, ANodeThatWakesAfterItsDeathWritesNothingUntilItIsMountedAgain) {
  write_file(global() / "f", "0123456789");
  start({.nodes = 2, .paused = true});
  patch_file(on(1) / "f", 0, "new");
  freeze(job().node(1));
  job().resume();  // Its grant now waits in the node's socket.
  declare_dead(1);
  EXPECT_EQ(job().status().of(1).state, "dead");

  job().node(1).signal(SIGCONT);
  EXPECT_TRUE(failed_naming(job().node(1).wait(), {"declared dead"}));
  EXPECT_TRUE(holds(global() / "f", "0123456789"));

  job().restart_node(1);
  EXPECT_TRUE(holds(on(0) / "f", "new3456789"));
  job().drain();
  EXPECT_TRUE(holds(global() / "f", "new3456789"));
}

TEST_F(SilenceTest, AnOwnerThatWakesLateDoesNotOverwriteNewerData) {
  write_file(global() / "f", "0123456789");
  start_with_partners({.paused = true});
  patch_file(on(1) / "f", 0, "stale");
  freeze(job().node(1));
  job().resume();
  declare_dead(1);
  job().drain();
  EXPECT_TRUE(holds(global() / "f", "stale56789"));
  patch_file(on(0) / "f", 0, "newer");
  job().drain();

  job().node(1).signal(SIGCONT);
  EXPECT_TRUE(failed_naming(job().node(1).wait(), {"declared dead"}));
  job().restart_node(1);
  job().finish();
  EXPECT_TRUE(holds(global() / "f", "newer56789"));
}

// The application deletes its previous checkpoint once fsync returns.
TEST_F(SilenceTest, FsyncGoesToGlobalWhenNoPartnerIsLeftToHoldACopy) {
  start_with_partners({.nodes = 2, .mount_options = {"--fsync", "stage"}, .paused = true});
  freeze(job().node(1));
  const File file = File::create(on(0) / "f");
  file.write("data");
  file.sync();
  EXPECT_TRUE(holds(global() / "f", "data"));
  job().node(1).signal(SIGCONT);
}

// A second publisher could undo the first one's steps when that wakes.
TEST_F(SilenceTest, NothingTakesOverFromASilentCoordinator) {
  start({.nodes = 1, .paused = true});
  File file = File::create(on(0) / "f");
  freeze(job().coordinator());
  file.write("needs no coordinator");
  const Outcome status = run(warren_command({"status", on(0), "--json"}));
  EXPECT_TRUE(exited_with(status, 1));
  EXPECT_TRUE(mentions(parse_status(status.out).errors, "coordinator"));
  const Path other_host = sandbox().make_directory("other-host");
  EXPECT_TRUE(failed_naming(
      run(warren_command({"coordinator", "--global", global(), "--job", job().id(), "--key",
                          job().key(), "--listen", "tcp://127.0.0.1:*", "--state", other_host})),
      {"already has a coordinator"}));

  job().coordinator().signal(SIGCONT);
  file.close();
  job().drain();
  EXPECT_TRUE(holds(global() / "f", "needs no coordinator"));
}

// Reported against JuiceFS (2644), like the next.
TEST_F(SilenceTest, SigtermWithoutACoordinatorFailsAndKeepsTheStage) {
  start({.nodes = 1, .paused = true});
  write_file(on(0) / "f", "data");
  job().coordinator().stop(SIGKILL);
  EXPECT_TRUE(failed_naming(job().node(0).stop(SIGTERM), {"coordinator", "warren recover"}));
  job().start();
  job().finish();
  EXPECT_TRUE(holds(global() / "f", "data"));
}

TEST_F(SilenceTest, SigtermWithoutANodeFailsAndKeepsTheJournal) {
  start({.nodes = 1, .paused = true});
  write_file(on(0) / "f", "data");
  job().node(0).stop(SIGKILL);
  EXPECT_TRUE(failed_naming(job().coordinator().stop(SIGTERM), {node_name(0)}));
  job().start();
  job().finish();
  EXPECT_TRUE(holds(global() / "f", "data"));
}

// Global lies in the mount of a second job, whose node stands in for a file server that hangs.
TEST_F(SilenceTest, AHungGlobalStopsOnlyTheDrain) {
  Job server(sandbox(), {.nodes = 1, .mount_options = {"--capacity", "16M"}, .id = "server"});
  server.start();
  const Path exported = server.mount(0) / "export";
  fs::create_directory(exported);
  start({.nodes = 2, .global = exported});
  const std::string data = pattern(1, 4 * kMiB);
  File file = File::create(on(0) / "f");
  const File reader(on(1) / "f", O_RDONLY);
  freeze(server.node(0));

  file.write(data);
  file.close();
  // For longer than a node may be silent.
  EXPECT_TRUE(
      failed_naming(run(warren_command({"drain", on(0), "--timeout", "7"})), {"timed out"}));
  EXPECT_TRUE(same_bytes(reader.read_all(), data));
  const Status status = job().status();
  EXPECT_EQ(status.backlog_bytes, data.size());
  for (const auto& node : status.nodes) EXPECT_EQ(node.state, "up");

  server.node(0).signal(SIGCONT);
  job().drain();
  EXPECT_TRUE(holds(exported / "f", data));
  job().kill();
}

}  // namespace
}  // namespace warren::testing

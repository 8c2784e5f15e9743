// A full global is loud and keeps the data. A full local disk means slow.

#include "faults/fault_test.h"

namespace warren::testing {
namespace {

constexpr const char* kNoSpace = "No space left";

class FullDiskTest : public FaultTest {
 protected:
  void SetUp() override { REQUIRE_ROOT("to mount a small tmpfs"); }

  // Somebody else's file takes all but `room` of a disk.
  void fill(const Path& disk, off_t room) {
    ballast_ = disk / "ballast";
    const File file = File::create(ballast_);
    // The job may take some of the space between the two calls.
    await("the disk to fill", [&] {
      return fallocate(file.fd(), 0, 0, static_cast<off_t>(fs::space(disk).available) - room) == 0;
    });
  }
  void make_room() const { fs::remove(ballast_); }

 private:
  Path ballast_;
};

// The parameter is the room left: enough for the journal but not the data, or none at all.
class FullGlobalTest : public FullDiskTest, public ::testing::WithParamInterface<off_t> {
 protected:
  void SetUp() override {
    FullDiskTest::SetUp();
    if (IsSkipped()) return;
    mount_tmpfs(global(), "size=40m");
    write_file(global() / "result", "previous");
    start({.nodes = 2, .mount_options = {"--capacity", "8M"}, .paused = true});
    fill(global(), GetParam());
    write_file(on(0) / "result", data());
  }

  static std::string data() { return pattern(1, 2 * kMiB); }
  [[nodiscard]] Verdict has_arrived() const { return holds(global() / "result", data()); }
};

// Reported against rclone (9099).
TEST_P(FullGlobalTest, DrainFailsNamingTheFileAndSucceedsOnceThereIsRoom) {
  EXPECT_TRUE(failed_naming(try_drain(1), {"result", kNoSpace}));
  EXPECT_TRUE(mentions(job().status().errors, "result"));
  EXPECT_TRUE(holds(global() / "result", "previous"));
  EXPECT_TRUE(holds(on(1) / "result", data()));
  make_room();
  job().drain();
  EXPECT_TRUE(has_arrived());
  EXPECT_EQ(job().status().errors, Names{});
}

TEST_P(FullGlobalTest, TheBackgroundDrainRetriesByItself) {
  job().resume();
  await("the error", [&] { return mentions(job().status().errors, kNoSpace); });
  make_room();
  EXPECT_TRUE(eventually([&] { return has_arrived(); }));
}

TEST_P(FullGlobalTest, TheErrorReachesTheFsyncOfALaterFile) {
  const File marker = File::create(on(1) / "marker");
  marker.write("done");
  EXPECT_EQ(error_of(fsync(marker.fd())), ENOSPC);
  EXPECT_FALSE(present(global() / "marker"));
  make_room();
  marker.sync();
  EXPECT_TRUE(has_arrived());
  EXPECT_TRUE(holds(global() / "marker", "done"));
}

TEST_P(FullGlobalTest, TheErrorReachesAWriterThatWaitsForRoom) {
  const std::string stream = pattern(2, 16 * kMiB);
  constexpr off_t kBlock = 64 * kKiB;
  File file = File::create(on(0) / "stream");
  off_t written = 0;
  const auto write_the_rest = [&] {
    for (; written < std::ssize(stream); written += kBlock) {
      file.write(std::string_view(stream).substr(written, kBlock));
    }
  };
  EXPECT_EQ(error_from(write_the_rest), ENOSPC);
  make_room();
  job().drain();
  write_the_rest();
  file.close();
  job().drain();
  EXPECT_TRUE(holds(global() / "stream", stream));
}

// Reported against Lustre (LU-12373): cleaning up threw away the only copy.
TEST_P(FullGlobalTest, UnmountRefusesToGiveUpTheOnlyCopy) {
  EXPECT_TRUE(failed_naming(run(warren_command({"unmount", on(0)})), {"result", kNoSpace}));
  EXPECT_TRUE(holds(on(0) / "result", data()));
  make_room();
  job().finish();
  EXPECT_TRUE(has_arrived());
}

// Reported against JuiceFS (2644): stopping the daemon claimed success with data staged.
TEST_P(FullGlobalTest, SigtermFailsNamingTheFileAndKeepsIt) {
  EXPECT_TRUE(failed_naming(job().node(0).stop(SIGTERM), {"result", "warren recover"}));
  make_room();
  job().restart_node(0);
  job().finish();
  EXPECT_TRUE(has_arrived());
}

TEST_P(FullGlobalTest, RecoverFailsAndKeepsEverythingUntilThereIsRoom) {
  job().kill();
  EXPECT_TRUE(failed_naming(recover(), {kNoSpace}));
  EXPECT_TRUE(failed_naming(recover({"--skip-lost"}), {kNoSpace})) << "full is not lost";
  EXPECT_TRUE(holds(global() / "result", "previous"));
  make_room();
  EXPECT_TRUE(succeeded(recover()));
  EXPECT_TRUE(has_arrived());
  job().expect_no_files_left();
}

TEST_P(FullGlobalTest, RecoverSavesElsewhere) {
  job().kill();
  const Path rescue = sandbox().make_directory("rescue");
  EXPECT_TRUE(succeeded(recover({"--to", rescue})));
  EXPECT_TRUE(holds(rescue / "result", data()));
}

INSTANTIATE_TEST_SUITE_P(Room, FullGlobalTest, ::testing::Values(256 * kKiB, 0),
                         [](const auto& test) { return test.param > 0 ? "Little" : "None"; });

TEST_F(FullDiskTest, GlobalOutOfInodesHoldsUpPublishingAndLosesNothing) {
  mount_tmpfs(global(), "nr_inodes=32");
  start({.nodes = 1, .paused = true});
  fs::create_directory(on(0) / "results");
  write_file(on(0) / "results/f", "data");
  const Path others = global() / "others";
  fs::create_directory(others);
  int files = 0;
  while (open_error(others / std::to_string(files), O_WRONLY | O_CREAT) == 0) ++files;
  EXPECT_TRUE(failed_naming(try_drain(), {"results", kNoSpace}));
  fs::remove_all(others);
  job().drain();
  EXPECT_TRUE(holds(global() / "results/f", "data"));
}

TEST_F(FullDiskTest, RunFailsWithARecoverCommandThatWorks) {
  fill(mount_tmpfs(global(), "size=8m"), kMiB);
  const std::string data = pattern(1, 2 * kMiB);
  write_file(sandbox().root() / "input", data);
  const Outcome outcome = run(run_script({}, R"(cp input "$WARREN_MOUNT/result")"));
  ASSERT_TRUE(failed_naming(outcome, {"result", kNoSpace, "warren recover --global"}));
  EXPECT_EQ(descendants(), std::vector<pid_t>{});
  EXPECT_EQ(mounts_under(sandbox().root()), std::vector<Path>{global()});
  make_room();
  EXPECT_TRUE(succeeded(follow_advice(outcome.err)));
  EXPECT_TRUE(holds(global() / "result", data));
  EXPECT_EQ(list(global()), Names{"result"});
  EXPECT_EQ(list(run_stage()), Names{});
}

class FullStageDiskTest : public FullDiskTest {
 protected:
  Path small_disk() { return mount_tmpfs(sandbox().make_directory("disk"), "size=8m"); }

  void expect_to_pass_through(off_t size) {
    const std::string data = pattern(1, size);
    write_file(on(0) / "f", data);
    job().drain();
    EXPECT_TRUE(holds(global() / "f", data));
  }
};

TEST_F(FullStageDiskTest, ADiskSmallerThanTheCapacityThrottles) {
  start({.nodes = 1, .paused = true, .stage = small_disk()});
  expect_to_pass_through(32 * kMiB);
}

TEST_F(FullStageDiskTest, SoDoesOneFarSmaller) {
  start({.nodes = 1, .mount_options = {"--capacity", "1G"}, .stage = small_disk()});
  expect_to_pass_through(32 * kMiB);
}

TEST_F(FullStageDiskTest, AWriterGetsThroughWhenSomebodyElseFillsTheDiskAndFreesIt) {
  start({.nodes = 1, .paused = true, .stage = small_disk()});
  write_file(on(0) / "first", "staged");
  fill(job().stage(0), 0);
  const std::string data = pattern(1, 24 * kMiB);
  Process writer([&] { write_file(on(0) / "f", data); });
  // Only a stage that knows it is full drains during the pause.
  await_drain_under_way();
  make_room();
  EXPECT_TRUE(succeeded(writer.wait()));
  job().finish();
  EXPECT_TRUE(holds(global() / "first", "staged"));
  EXPECT_TRUE(holds(global() / "f", data));
}

TEST_F(FullStageDiskTest, TheCoordinatorLosesNothingWhenItsOwnDiskIsFull) {
  start({.paused = true, .state = small_disk()});
  fill(job().state(), 0);
  const Tree seen = change_everything();
  job().coordinator().stop(SIGKILL);
  job().start_coordinator();
  job().drain();
  EXPECT_TRUE(global_is(seen));
  make_room();
}

}  // namespace
}  // namespace warren::testing

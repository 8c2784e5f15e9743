// Nobody else's file is overwritten: a conflict with an outside writer keeps both files.

#include "faults/fault_test.h"

namespace warren::testing {
namespace {

class ConflictTest : public FaultTest {
 protected:
  void SetUp() override { start({.nodes = 2, .paused = true}); }

  // The new file may well get the old one's inode number.
  void replace_from_outside(const Path& name) {
    fs::remove(global() / name);
    write_file(global() / name, "theirs");
  }

  void drain_reporting(const std::string& part) {
    const Outcome outcome = try_drain();
    EXPECT_TRUE(succeeded(outcome));
    EXPECT_TRUE(contains(outcome.err, part));
    EXPECT_TRUE(mentions(job().status(1).conflicts, part));
  }

  void expect_both_kept(const std::string& name, std::string_view ours) {
    drain_reporting(other_name(name));
    EXPECT_TRUE(holds(global() / name, "theirs"));
    EXPECT_TRUE(holds(global() / other_name(name), ours));
  }
};

TEST_F(ConflictTest, ANewFilesNameIsTaken) {
  write_file(on(0) / "f", "ours");
  write_file(on(1) / "later", "unaffected");
  write_file(global() / "f", "theirs");
  expect_both_kept("f", "ours");
  EXPECT_EQ(list_user_files(global()), (Names{"f", other_name("f"), "later"}));
}

TEST_F(ConflictTest, TheTargetOfARenameIsTaken) {
  write_file(global() / "temporary", "ours");
  fs::rename(on(0) / "temporary", on(0) / "f");
  write_file(global() / "f", "theirs");
  expect_both_kept("f", "ours");
}

TEST_F(ConflictTest, AFileThatTheJobRenamedOverIsReplaced) {
  write_file(global() / "f", "old");
  write_file(on(0) / "temporary", "ours");
  fs::rename(on(0) / "temporary", on(0) / "f");
  replace_from_outside("f");
  expect_both_kept("f", "ours");
}

TEST_F(ConflictTest, AFileThatTheJobRewroteIsReplaced) {
  write_file(global() / "f", "old");
  write_file(on(0) / "f", "ours");
  replace_from_outside("f");
  expect_both_kept("f", "ours");
}

TEST_F(ConflictTest, AFileThatTheJobChangedInPlaceIsReplaced) {
  write_file(global() / "f", "0123456789");
  patch_file(on(0) / "f", 6, "ours");
  replace_from_outside("f");
  expect_both_kept("f", zeros(6) + "ours");
}

TEST_F(ConflictTest, AFileThatTheJobRemovedIsReplaced) {
  write_file(global() / "f", "old");
  fs::remove(on(0) / "f");
  replace_from_outside("f");
  drain_reporting("\"f\"");
  EXPECT_TRUE(holds(global() / "f", "theirs"));
}

TEST_F(ConflictTest, AFileThatTheJobTruncatedIsReplaced) {
  write_file(global() / "f", "0123456789");
  fs::resize_file(on(0) / "f", 2);
  replace_from_outside("f");
  drain_reporting("\"f\"");
  EXPECT_TRUE(holds(global() / "f", "theirs"));
}

TEST_F(ConflictTest, ADirectoryThatTheJobRemovedGainsAFile) {
  fs::create_directory(global() / "d");
  write_file(global() / "d/old", "old");
  fs::remove_all(on(0) / "d");
  write_file(global() / "d/new", "theirs");
  drain_reporting("\"d\"");
  EXPECT_EQ(list(global() / "d"), Names{"new"});
}

TEST_F(ConflictTest, ADirectoryThatTheJobWroteInIsRemoved) {
  fs::create_directory(global() / "d");
  write_file(on(0) / "d/f", "ours");
  fs::remove(global() / "d");
  job().drain();
  EXPECT_TRUE(holds(global() / "d/f", "ours"));
}

TEST_F(ConflictTest, DirectoriesMerge) {
  for (const auto& [root, author] : {std::pair(on(0), "ours"), std::pair(global(), "theirs")}) {
    fs::create_directories(root / "d/e");
    write_file(root / "d/e" / author, author);
    write_file(root / "d/both", author);
  }
  expect_both_kept("d/both", "ours");
  EXPECT_EQ(list(global() / "d/e"), (Names{"ours", "theirs"}));
  EXPECT_EQ(list_user_files(global()), Names{"d"});
}

TEST_F(ConflictTest, AFileTakesTheNameOfTheJobsDirectory) {
  fs::create_directory(on(0) / "d");
  write_file(on(1) / "d/f", "ours");
  write_file(global() / "d", "theirs");
  drain_reporting(other_name("d"));
  EXPECT_TRUE(holds(global() / "d", "theirs"));
  EXPECT_TRUE(holds(global() / other_name("d") / "f", "ours"));
}

TEST_F(ConflictTest, AnOutsidersSymbolicLinkIsNotFollowed) {
  const Path elsewhere = sandbox().make_directory("elsewhere");
  write_file(elsewhere / "f", "theirs");
  write_file(on(0) / "f", "ours");
  fs::create_directory(on(0) / "d");
  write_file(on(0) / "d/new", "ours");
  fs::create_symlink(elsewhere / "f", global() / "f");
  fs::create_symlink(elsewhere, global() / "d");
  expect_both_kept("f", "ours");
  EXPECT_EQ(list(elsewhere), Names{"f"});
}

TEST_F(ConflictTest, TheOtherNameIsTakenToo) {
  write_file(on(0) / "f", "ours");
  write_file(global() / "f", "theirs");
  write_file(global() / other_name("f"), "theirs too");
  drain_reporting(other_name("f"));
  const Names names = list_user_files(global());
  ASSERT_EQ(names.size(), 3);
  EXPECT_TRUE(holds(global() / "f", "theirs"));
  EXPECT_TRUE(holds(global() / other_name("f"), "theirs too"));
  EXPECT_TRUE(holds(global() / names.back(), "ours"));
}

TEST_F(ConflictTest, LaterWritesFollowTheJobsFileAcrossARestart) {
  File file = File::create(on(0) / "f");
  file.write("ours");
  write_file(global() / "f", "theirs");
  expect_both_kept("f", "ours");
  job().coordinator().stop(SIGKILL);
  job().start_coordinator();
  file.write(", and more");
  file.close();
  expect_both_kept("f", "ours, and more");
}

TEST_F(ConflictTest, RecoverKeepsBothAndSaysSo) {
  write_file(on(0) / "f", "ours");
  job().kill();
  write_file(global() / "f", "theirs");
  const Outcome outcome = recover();
  EXPECT_TRUE(succeeded(outcome));
  EXPECT_TRUE(contains(outcome.err, other_name("f")));
  EXPECT_TRUE(holds(global() / "f", "theirs"));
  EXPECT_TRUE(holds(global() / other_name("f"), "ours"));
}

TEST_F(ConflictTest, RunReportsAConflictWithAnotherJobAndSucceeds) {
  write_file(on(0) / "f", "theirs");
  const Outcome outcome = run(run_script({}, R"(
    "$WARREN" pause "$WARREN_MOUNT"
    printf ours >"$WARREN_MOUNT/f"
    "$WARREN" drain test-job/mount0)"));
  EXPECT_TRUE(succeeded(outcome));
  EXPECT_TRUE(contains(outcome.err, "f.warren-run-job"));
  EXPECT_TRUE(holds(global() / "f", "theirs"));
  EXPECT_TRUE(holds(global() / "f.warren-run-job", "ours"));
}

}  // namespace
}  // namespace warren::testing

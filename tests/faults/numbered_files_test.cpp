// A node reserves the next name of a series of files, and creates it without asking. Nobody can
// tell.

#include "faults/fault_test.h"

namespace warren::testing {
namespace {

class NumberedFilesTest : public FaultTest {
 protected:
  static constexpr int kLength = 20;

  // Returns the name that comes next.
  std::string make_series(const std::string& directory) {
    fs::create_directory(on(0) / directory);
    for (int i = 0; i < kLength; ++i) write_file(on(0) / directory / std::to_string(i), "data");
    return fmt::format("{}/{}", directory, kLength);
  }
};

TEST_F(NumberedFilesTest, OthersSeeEachFileAsSoonAsItIsCreated) {
  start({.nodes = 2});
  const File looked_up = File::create(on(0) / make_series("a"));
  looked_up.write("new");
  EXPECT_EQ(read_file(on(1) / "a/20"), "new");
  const File listed = File::create(on(0) / make_series("b"));
  EXPECT_EQ(list(on(1) / "b").size(), kLength + 1);
  EXPECT_EQ(status_of(on(1) / "b/20").st_ino, listed.status().st_ino);
  const File drained = File::create(on(0) / make_series("c"));
  drained.write("new");
  job().drain(1);
  EXPECT_TRUE(holds(global() / "c/20", "new"));
}

TEST_F(NumberedFilesTest, ANameThatIsOnlyReservedIsFreeAndNeverShows) {
  start({.nodes = 2});
  const std::string taken = make_series("a");
  File(on(1) / taken, O_WRONLY | O_CREAT | O_EXCL).write("theirs");
  EXPECT_EQ(open_error(on(0) / taken, O_WRONLY | O_CREAT | O_EXCL), EEXIST);
  const File other_mode(on(0) / make_series("b"), O_WRONLY | O_CREAT, 0400);
  EXPECT_EQ(permissions_of(on(1) / "b/20"), 0400);
  EXPECT_TRUE(fs::create_directory(on(0) / make_series("c")));
  make_series("d");
  EXPECT_EQ(fs::remove_all(on(1) / "d"), kLength + 1);
  make_series("e");
  job().drain();
  EXPECT_EQ(list(global() / "e").size(), kLength);
}

TEST_F(NumberedFilesTest, ACreateThatNobodyHasHeardOfSurvivesAKill) {
  start({.nodes = 2});
  for (const std::string contents : {"", "written"}) {
    const std::string name = make_series("of-" + contents);
    const File file = File::create(on(0) / name);
    file.write(contents);
    job().node(0).stop(SIGKILL);
    job().start_node(0);
    job().await_mount(0);
    EXPECT_EQ(read_file(on(1) / name), contents);
  }
}

TEST_F(NumberedFilesTest, RecoveryFindsSuchACreateAndNoOther) {
  start({.nodes = 1, .paused = true});
  make_series("unused");
  const File file = File::create(on(0) / make_series("used"));
  file.write("written");
  job().kill();
  const Path saved = sandbox().root() / "saved";
  ASSERT_TRUE(succeeded(recover({"--to", saved})));
  ASSERT_TRUE(succeeded(recover()));
  for (const Path& place : {saved, global()}) {
    EXPECT_TRUE(holds(place / "used/20", "written"));
    EXPECT_EQ(list(place / "unused").size(), kLength);
  }
}

}  // namespace
}  // namespace warren::testing

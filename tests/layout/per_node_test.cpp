// `--layout per-node`: each node has a directory of global to itself.

#include <csignal>

#include "layout/two_hosts.h"

namespace warren::testing {
namespace {

class PerNodeTest : public JobTest {
 protected:
  void start_two() { start({.nodes = 2, .mount_options = {"--layout", "per-node"}}); }
};

// With an index alone for a name, the hosts would overwrite each other's files.
TEST_F(PerNodeTest, TwoHostsWithTwoNodesEachGiveFourFiles) {
  REQUIRE_ROOT("to name hosts");
  for (const Outcome& task : launch(sandbox(), {0, 1},
                                    {"--layout", "per-node", "--local-nodes", "2", "--", "bash",
                                     "-ec", kWriteDataOut, "bash", "WARREN_MOUNTS"})) {
    EXPECT_TRUE(succeeded(task));
  }
  expect_four_files(global());
}

TEST_F(PerNodeTest, ANodeSeesOnlyItsOwnDirectory) {
  write_file(global() / "shared", "data");
  fs::create_directory(global() / "node1");
  write_file(global() / "node1/earlier", "from the last job");
  start_two();
  fs::create_directories(on(0) / "a/b");
  write_file(on(0) / "a/b/f", "zero");
  fs::rename(on(0) / "a/b/f", on(0) / "f");
  fs::create_hard_link(on(0) / "f", on(0) / "a/link");
  fs::create_symlink("../f", on(0) / "a/symlink");
  write_file(on(1) / "f", "one");
  EXPECT_EQ(list(on(0)), (Names{"a", "f"}));
  EXPECT_EQ(list(on(1)), (Names{"earlier", "f"}));
  EXPECT_TRUE(holds(on(0) / "a/symlink", "zero"));
  job().drain();
  for (const int node : {0, 1})
    EXPECT_TRUE(same_tree(snapshot(global() / node_name(node)), snapshot(on(node))));
  EXPECT_EQ(permissions_of(global() / "node0"), 0755);
}

TEST_F(PerNodeTest, SurvivesTheRestartOfEitherProcess) {
  start_two();
  job().pause();
  File file = File::create(on(0) / "f");
  file.write("before ");
  job().coordinator().stop(SIGKILL);
  job().start_coordinator();
  file.write("after");
  file.close();
  job().restart_node(0);
  EXPECT_EQ(list(on(0)), Names{"f"});
  job().drain();
  EXPECT_TRUE(holds(global() / "node0/f", "before after"));
}

TEST_F(PerNodeTest, IsRecoveredIntoTheRightDirectories) {
  start_two();
  job().pause();
  for (const int node : {0, 1}) write_file(on(node) / "f", node_name(node));
  job().kill();
  must_run(warren_command({"recover", "--global", global(), "--job", job().id(), "--state",
                           job().state(), "--stage", job().stage(0), job().stage(1)}));
  for (const int node : {0, 1})
    EXPECT_TRUE(holds(global() / node_name(node) / "f", node_name(node)));
}

TEST_F(PerNodeTest, RefusesANamesakeEvenAfterTheFirstHasLeft) {
  REQUIRE_ROOT("to name hosts");
  start_two();
  write_file(on(1) / "data.out", "first");
  job().unmount(1);
  Command namesake = job().mount_command(1);
  namesake.prepare = [] { take_host_name(9); };
  const Outcome outcome = run(namesake);
  EXPECT_TRUE(exited_with(outcome, 1));
  EXPECT_TRUE(contains(outcome.err, "both would write one directory"));
  job().start_node(1);
  job().await_mount(1);
  EXPECT_TRUE(holds(on(1) / "data.out", "first")) << "the same host may come back";
}

TEST_F(PerNodeTest, DoesNotFollowASymlinkInItsDirectorysPlace) {
  fs::create_directory(global() / "elsewhere");
  fs::create_symlink("elsewhere", global() / "node0");
  prepare({.nodes = 1, .mount_options = {"--layout", "per-node"}}).start_coordinator();
  const Outcome outcome = run(job().mount_command(0));
  EXPECT_TRUE(exited_with(outcome, 1));
  EXPECT_TRUE(contains(outcome.err, "\"node0\" on global is not a directory"));
}

TEST_F(PerNodeTest, RunStartsInTheSamePlaceOfTheNodesDirectory) {
  fs::create_directory(global() / "case");
  write_file(global() / "case/program", "#!/bin/sh\necho data >data.out\n");
  fs::permissions(global() / "case/program", fs::perms::owner_all);
  Command command =
      warren_command({"run", "--global", global(), "--layout", "PER-NODE", "--", "./program"});
  command.directory = global() / "case";
  must_run(command);
  Names nodes = list(global());
  std::erase(nodes, "case");
  ASSERT_EQ(nodes.size(), 1);
  EXPECT_TRUE(nodes[0].ends_with("-0"));
  EXPECT_TRUE(holds(global() / nodes[0] / "case/data.out", "data\n"));
}

}  // namespace
}  // namespace warren::testing

// A node's host is lost, stage and all, and the job goes on.

#include "faults/fault_test.h"

namespace warren::testing {
namespace {

class LostNodeTest : public FaultTest {
 protected:
  void lose(int node, int witness = 0) {
    job().destroy_node(node);
    declare_dead(node, witness);
  }

  // Ends the job. The loss must be named, and the file on global be as it was.
  void expect_rewrite_lost(const std::string& name, const std::string& old_contents) {
    EXPECT_TRUE(failed_naming(try_drain(), {fmt::format("\"{}\"", name), node_name(1)}));
    job().kill();
    EXPECT_TRUE(holds(global() / name, old_contents));
  }

  void write_checkpoint(int step) {
    const std::string directory = fmt::format("checkpoint.{}", step);
    fs::create_directory(on(0) / directory);
    for (int node = 0; node < job().nodes(); ++node) {
      write_file(on(node) / directory / fmt::format("shard.{}", node), pattern(step, 50'000));
    }
    write_file(on(0) / "latest", directory);
    fs::remove_all(on(0) / fmt::format("checkpoint.{}", step - 1));
  }
};

// Reported against VeloC (26).
TEST_F(LostNodeTest, ReadsOfItsDataFailAndNeverReturnZeros) {
  start({.nodes = 2, .paused = true});
  write_file(on(0) / "f", "kept");
  patch_file(on(1) / "f", kMiB, "lost");
  const File file(on(0) / "f", O_RDONLY);
  job().destroy_node(1);
  const auto read_lost_bytes = [&] { std::ignore = file.read_at(kMiB, 4); };
  EXPECT_EQ(error_from(read_lost_bytes), EIO);
  declare_dead(1);
  EXPECT_EQ(error_from(read_lost_bytes), EIO);
  EXPECT_EQ(file.read_at(0, 4), "kept");
  EXPECT_TRUE(failed_naming(try_drain(), {"\"f\"", node_name(1), "lost"}));
  job().kill();
}

TEST_F(LostNodeTest, PublishingStopsAtTheLossAndThePreviousCheckpointStays) {
  start({.paused = true});
  write_checkpoint(1);
  job().drain();
  const Tree previous = snapshot(global() / "checkpoint.1");
  write_checkpoint(2);
  lose(1);
  EXPECT_TRUE(failed_naming(try_drain(), {"checkpoint.2/shard.1", node_name(1)}));
  EXPECT_TRUE(mentions(job().status().errors, "checkpoint.2/shard.1"));
  EXPECT_TRUE(failed_naming(run(warren_command({"unmount", on(2)})), {"shard.1"}));
  job().kill();
  EXPECT_TRUE(holds(global() / "latest", "checkpoint.1"));
  EXPECT_TRUE(same_tree(snapshot(global() / "checkpoint.1"), previous));
  EXPECT_FALSE(present(global() / "checkpoint.2/shard.1"));
}

// Whatever the node wrote in its last moments, the coordinator knows only of the truncation.
TEST_F(LostNodeTest, AFileThatItHadJustBegunToRewriteKeepsItsOldContents) {
  write_file(global() / "restart", "a week of work");
  start({.nodes = 2});
  const File rewritten(on(1) / "restart", O_WRONLY | O_TRUNC);
  lose(1);
  expect_rewrite_lost("restart", "a week of work");
}

TEST_F(LostNodeTest, SoDoesOneThatAShellHadRedirectedTo) {
  write_file(global() / "restart", "a week of work");
  start({.nodes = 2, .paused = true});
  const File rewritten(on(1) / "restart", O_WRONLY | O_TRUNC);
  close(dup(rewritten.fd()));
  lose(1);
  expect_rewrite_lost("restart", "a week of work");
}

TEST_F(LostNodeTest, SoDoesOneThatOnlyTheOtherRanksHadFinished) {
  write_file(global() / "restart", "a week of work");
  start({.nodes = 2});
  std::optional<File> finished(std::in_place, on(0) / "restart", O_WRONLY | O_TRUNC);
  const File unfinished(on(1) / "restart", O_WRONLY);
  finished->write_at(kMiB, "the second rank's part");
  finished.reset();
  lose(1);
  expect_rewrite_lost("restart", "a week of work");
}

TEST_F(LostNodeTest, AFileThatWasWholeWhenItOpenedItIsNotInDoubt) {
  write_file(global() / "restart", "old");
  start({.nodes = 2, .paused = true});
  write_file(on(0) / "restart", "new");
  const File opened(on(1) / "restart", O_RDWR);
  lose(1);
  job().finish();
  EXPECT_TRUE(holds(global() / "restart", "new"));
}

// People notice a lost node later than a file that is held open is published.
TEST_F(LostNodeTest, TimeAloneDoesNotPublishWhatItLeftUnfinished) {
  write_file(global() / "restart", "a week of work");
  start({.nodes = 2});
  const File rewritten(on(1) / "restart", O_WRONLY | O_TRUNC);
  job().destroy_node(1);
  const File log(on(0) / "log", O_WRONLY | O_CREAT);
  log.write_at(0, "held open");
  await("the later file's turn", [&] { return present(global() / "log"); });
  declare_dead(1);
  expect_rewrite_lost("restart", "a week of work");
}

TEST_F(LostNodeTest, OneThatHadDrainedCostsNothing) {
  start({.nodes = 2});
  write_checkpoint(1);
  job().drain();
  lose(1);
  write_file(on(0) / "latest", "written afterwards");
  job().finish();
  EXPECT_TRUE(holds(global() / "latest", "written afterwards"));
}

TEST_F(LostNodeTest, AReplacementTakesItsNameButNotItsData) {
  start({.nodes = 2, .paused = true});
  write_file(on(1) / "f", "lost");
  job().destroy_node(1);
  job().restart_node(1);
  // This lies where the lost bytes lay in the old stage.
  write_file(on(1) / "g", "else");
  EXPECT_TRUE(holds(on(0) / "g", "else"));
  for (int node = 0; node < job().nodes(); ++node) {
    EXPECT_EQ(error_from([&] { read_file(on(node) / "f"); }), EIO);
  }
  EXPECT_TRUE(failed_naming(try_drain(), {"\"f\"", "lost"}));
  job().kill();
}

TEST_F(LostNodeTest, ItsDataIsReadAndDrainedFromItsPartner) {
  start_with_partners({.paused = true});
  const Tree seen = change_everything();
  lose(0, 1);
  for (const int node : {1, 2}) EXPECT_TRUE(same_tree(snapshot(on(node)), seen));
  job().finish();
  EXPECT_TRUE(global_is(seen));
}

TEST_F(LostNodeTest, ItsPartnerFinishesADrainThatWasUnderWay) {
  start_with_partners({.mount_options = {"--drain-rate", "1M"}, .paused = true});
  const Tree seen = change_everything();
  job().resume();
  await_drain_under_way();
  lose(0, 1);
  job().finish();
  EXPECT_TRUE(global_is(seen));
}

TEST_F(LostNodeTest, AReplacementReadsItsDataFromItsPartner) {
  start_with_partners({.paused = true});
  const Tree seen = change_everything();
  job().destroy_node(1);
  job().restart_node(1);
  EXPECT_TRUE(same_tree(snapshot(on(1)), seen));
  job().finish();
  EXPECT_TRUE(global_is(seen));
}

TEST_F(LostNodeTest, ANodeThatLosesItsPartnerIsCoveredByAnother) {
  start_with_partners({.paused = true});
  const int first = partner_of(0);
  const int second = 3 - first;
  write_file(on(0) / "before", "one");
  lose(first);
  write_file(on(0) / "after", "two");
  EXPECT_EQ(partner_of(0), second);
  lose(0, second);
  job().finish();
  EXPECT_TRUE(holds(global() / "before", "one"));
  EXPECT_TRUE(holds(global() / "after", "two"));
}

}  // namespace
}  // namespace warren::testing

// The network between the hosts fails and heals. Global stays within reach of them all.

#include "faults/fault_test.h"
#include "faults/hosts.h"

namespace warren::testing {
namespace {

class PartitionTest : public FaultTest {
 protected:
  static constexpr int kNodes = 3;

  void SetUp() override {
    REQUIRE_ROOT("for network namespaces");
    network_.emplace(kNodes);
    start({.nodes = kNodes,
           .mount_options = {"--drain-rate", "1M"},
           .paused = true,
           .prepare_host = [this](int host) { network().enter(host); },
           .coordinator_host = PrivateNetwork::address(kNodes)});
  }

  const PrivateNetwork& network() { return network_.value(); }

 private:
  std::optional<PrivateNetwork> network_;
};

TEST_F(PartitionTest, ANodeThatIsCutOffInMidDrainCatchesUp) {
  const Records records = {.size = 3001, .count = 4000};
  records.write("rdwr", on_every_node(job(), "shared"));
  File log = File::create(on(1) / "log");
  job().resume();
  await_drain_under_way();
  network().cut_off(1);

  log.write("written in the dark");
  Process waiting([&] { write_file(on(1) / "from-the-minority", "one"); });
  write_file(on(0) / "from-the-majority", "two");
  await_state(1, "silent");
  ASSERT_FALSE(present(global() / "shared")) << "the drain had ended before the partition";
  EXPECT_TRUE(waiting.running());

  network().heal(1);
  EXPECT_TRUE(succeeded(waiting.wait()));
  log.close();
  await("a drain that succeeds", [&] { return succeeded(try_drain()); });
  job().finish();
  EXPECT_EQ(records.wrong_bytes(global() / "shared"), 0);
  EXPECT_TRUE(holds(global() / "log", "written in the dark"));
  EXPECT_TRUE(holds(global() / "from-the-minority", "one"));
  EXPECT_TRUE(holds(global() / "from-the-majority", "two"));
}

TEST_F(PartitionTest, NodesThatReachOnlyTheCoordinatorMergeTheirPagesLater) {
  kContested.write("rdwr", on_every_node(job(), "shared"));
  for (int node = 0; node < kNodes; ++node) network().isolate(node);
  EXPECT_TRUE(failed_naming(try_drain(), {"shared", "node"}));
  EXPECT_FALSE(present(global() / "shared"));

  for (int node = 0; node < kNodes; ++node) network().heal(node);
  await("a drain that succeeds", [&] { return succeeded(try_drain()); });
  EXPECT_EQ(kContested.wrong_bytes(global() / "shared"), 0);
}

// Unlike a stopped process, this node runs on, with global in reach and work in hand.
TEST_F(PartitionTest, ANodeThatIsDeclaredDeadWhileCutOffLeavesGlobalAlone) {
  const std::string data = pattern(1, 5 * kMiB);
  write_file(global() / "f", zeros(std::ssize(data)));
  patch_file(on(1) / "f", 0, data);
  job().resume();
  await_drain_under_way();
  network().cut_off(1);
  declare_dead(1);
  const std::string at_its_death = read_file(global() / "f");

  network().heal(1);
  EXPECT_TRUE(failed_naming(job().node(1).wait(), {"declared dead"}));
  EXPECT_TRUE(holds(global() / "f", at_its_death));
  job().restart_node(1);
  job().finish();
  EXPECT_TRUE(holds(global() / "f", data));
}

}  // namespace
}  // namespace warren::testing

// With `--redundancy partner`, a node in another failure group holds a copy of what is undrained.
// The tests in which the job outlives a node are in lost_node_test.cpp.

#include <sys/syscall.h>

#include "faults/fault_test.h"
#include "faults/hosts.h"

namespace warren::testing {
namespace {

class PartnerTest : public FaultTest {
 protected:
  // Nodes 0 and 1 share one group, and nodes 2 and 3 the other.
  void expect_partners_across_the_halves() {
    for (int node = 0; node < job().nodes(); ++node) {
      const int partner = partner_of(node);
      EXPECT_NE(partner / 2, node / 2) << node_name(node) << " has " << node_name(partner);
    }
  }

  // `finish` is the last call on a file that has just been written.
  void expect_to_wait_for_the_partner(long system_call, const std::function<void(File&)>& finish) {
    start_with_partners({.nodes = 2, .mount_options = {"--fsync", "stage"}, .paused = true});
    freeze(job().node(1));
    Process writer([&] {
      File file = File::create(on(0) / "f");
      file.write("data");
      finish(file);
      announce("returned");
      wait_to_be_killed();
    });
    writer.await_blocked_in(system_call);
    // Each of these asks as much of the coordinator as that call does, and nothing of the partner.
    for (int i = 0; i < 100; ++i) fs::create_directory(on(0) / std::to_string(i));
    EXPECT_EQ(writer.out(), "");
    job().node(1).signal(SIGCONT);
    writer.await_output("returned");
    job().destroy_node(0);
    job().kill();
    EXPECT_TRUE(succeeded(recover()));
    EXPECT_TRUE(holds(global() / "f", "data"));
  }
};

TEST_F(PartnerTest, ThereIsNoneUnlessAskedFor) {
  start({.nodes = 2});
  write_file(on(0) / "f", "data");
  for (const auto& node : job().status().nodes) EXPECT_EQ(node.partner, "");
}

TEST_F(PartnerTest, PartnersAreInAnotherFailureGroup) {
  start_with_partners({.nodes = 4, .options_of_node = [](int node) {
                         return Arguments{"--failure-group", fmt::format("rack-{}", node / 2)};
                       }});
  expect_partners_across_the_halves();
}

TEST_F(PartnerTest, TheDefaultGroupIsTheHost) {
  REQUIRE_ROOT("to give nodes host names");
  start_with_partners({.nodes = 4, .prepare_host = [](int node) { take_host_name(node / 2); }});
  expect_partners_across_the_halves();
}

TEST_F(PartnerTest, CloseWaitsForThePartner) {
  expect_to_wait_for_the_partner(SYS_close, [](File& file) { file.close(); });
}

TEST_F(PartnerTest, FsyncToTheStageWaitsForThePartner) {
  expect_to_wait_for_the_partner(SYS_fsync, [](File& file) { file.sync(); });
}

TEST_F(PartnerTest, CopiesAreFreedOnceDrained) {
  start_with_partners({.nodes = 2, .paused = true});
  const std::string data = pattern(1, 48 * kMiB);
  in_parallel(2, [&](int node) { write_file(on(node) / node_name(node), data); });
  for (int node = 0; node < 2; ++node) EXPECT_LE(disk_use(job().stage(node)), 2 * 16 * kMiB);
  job().finish();
  for (int node = 0; node < 2; ++node) EXPECT_TRUE(holds(global() / node_name(node), data));
}

TEST_F(PartnerTest, ANodeGoesOnWhenItsOnlyPartnerLeaves) {
  start_with_partners({.nodes = 2});
  write_file(on(0) / "before", "one");
  job().unmount(1);
  write_file(on(0) / "after", "two");
  job().finish();
  EXPECT_EQ(list(global()), (Names{"after", "before"}));
}

TEST_F(PartnerTest, ACopyOutlivesARestartOfItsHolder) {
  start_with_partners({.nodes = 2, .paused = true});
  write_file(on(0) / "before", "one");
  job().restart_node(1);
  write_file(on(0) / "after", "two");
  job().destroy_node(0);
  job().kill();
  EXPECT_TRUE(succeeded(recover()));
  EXPECT_TRUE(holds(global() / "before", "one"));
  EXPECT_TRUE(holds(global() / "after", "two"));
}

TEST_F(PartnerTest, LosingANodeAndItsPartnerIsNamed) {
  start_with_partners({.paused = true});
  const int partner = partner_of(0);
  write_file(on(0) / "f", "data");
  job().kill();
  job().destroy_node(0);
  job().destroy_node(partner);
  const Outcome outcome = recover();
  EXPECT_TRUE(exited_with(outcome, 1));
  EXPECT_EQ(outcome.out, lost_line("f", 0, 4, 0));
}

TEST_F(PartnerTest, RunGivesItsLocalNodesPartners) {
  const Outcome outcome = run(run_script({"--local-nodes", "2", "--redundancy", "partner"}, R"(
    echo data >"$WARREN_MOUNT/f"
    "$WARREN" status --json "$WARREN_MOUNT")"));
  ASSERT_TRUE(succeeded(outcome));
  const Status status = parse_status(outcome.out);
  EXPECT_EQ(status.nodes.at(0).partner, status.nodes.at(1).name);
  EXPECT_EQ(status.nodes.at(1).partner, status.nodes.at(0).name);
  EXPECT_EQ(list(run_stage()), Names{});
}

class DestroyedStageTest : public FaultTest, public ::testing::WithParamInterface<int> {};

TEST_P(DestroyedStageTest, RecoverTakesItsDataFromThePartner) {
  start_with_partners({.paused = true});
  const Tree seen = change_everything();
  job().kill();
  job().destroy_node(GetParam());
  const Outcome outcome = recover();
  EXPECT_TRUE(succeeded(outcome));
  EXPECT_EQ(outcome.out, "");
  EXPECT_TRUE(global_is(seen));
  job().expect_no_files_left();
}

INSTANTIATE_TEST_SUITE_P(Node, DestroyedStageTest, ::testing::Range(0, 3));

}  // namespace
}  // namespace warren::testing

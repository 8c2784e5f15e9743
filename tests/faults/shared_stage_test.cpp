// Nodes, jobs and users may be given the same --stage. It is no place for a partner's copy.

#include "faults/fault_test.h"
#include "faults/hosts.h"

namespace warren::testing {
namespace {

class SharedStageTest : public FaultTest {
 protected:
  [[nodiscard]] Path shared() const { return sandbox().make_directory("common"); }

  static void expect_partner_refused(const Outcome& outcome) {
    EXPECT_TRUE(failed_naming(outcome, {"partner", "shared"}));
  }
};

TEST_F(SharedStageTest, NodesOnSeveralHostsDoNotCollide) {
  REQUIRE_ROOT("to give nodes host names");
  start({.paused = true, .prepare_host = take_host_name, .stage = shared(), .state = shared()});
  const Tree seen = change_everything();
  job().restart_node(1);
  job().finish();
  EXPECT_TRUE(global_is(seen));
}

TEST_F(SharedStageTest, AJobThatEndsLeavesAnotherJobsOnlyCopyAlone) {
  start({.nodes = 1, .paused = true, .stage = run_stage(), .state = run_stage()});
  write_file(on(0) / "mine", "one");
  job().kill();
  EXPECT_TRUE(succeeded(run(run_script({}, R"(printf two >"$WARREN_MOUNT/theirs")"))));
  job().start();
  job().finish();
  EXPECT_TRUE(holds(global() / "mine", "one"));
  EXPECT_TRUE(holds(global() / "theirs", "two"));
}

TEST_F(SharedStageTest, UsersWithTheSameJobNameDoNotCollide) {
  REQUIRE_ROOT("to act as another user");
  const Path home = sandbox().make_directory("home");
  for (const Path& open_to_all : {shared(), home}) {
    fs::permissions(open_to_all, fs::perms::all | fs::perms::sticky_bit);
  }
  start({.nodes = 1, .paused = true, .stage = shared(), .state = shared()});
  write_file(on(0) / "f", "data");

  // A coordinator alone, since an ordinary user may have no right to /dev/fuse here.
  fs::copy_file(warren_command({}).arguments[0], home / "warren");
  const std::string script = R"(./warren keygen key
    exec ./warren coordinator --global . --job "$0" --key key --state "$1" \
      --listen 'tcp://127.0.0.1:*')";
  Process other(Command{{"sh", "-ec", script, job().id(), shared()}, home, become_nobody});
  await("the other user's job", [&] {
    if (!other.running()) throw std::runtime_error(other.err());
    return present(home / kJobDirectory / job().id() / "journal");
  });
  EXPECT_EQ(list(shared()).size(), 2);
  EXPECT_TRUE(succeeded(other.stop(SIGTERM)));
  job().finish();
  EXPECT_TRUE(holds(global() / "f", "data"));
}

TEST_F(SharedStageTest, PartnerIsRefusedOnAStageThatAnotherHostSees) {
  REQUIRE_ROOT("to give nodes host names");
  prepare({.nodes = 2,
           .mount_options = {"--redundancy", "partner"},
           .prepare_host = take_host_name,
           .stage = shared()});
  job().start_coordinator();
  job().start_node(0);
  job().await_mount(0);
  expect_partner_refused(run(job().mount_command(1)));
  EXPECT_EQ(mounts_under(on(1)), std::vector<Path>{});
}

TEST_F(SharedStageTest, PartnerIsRefusedOnAStageThatIsDeclaredShared) {
  const Arguments options = {"--redundancy", "partner", "--stage-scope", "shared"};
  prepare({.nodes = 1, .mount_options = options}).start_coordinator();
  expect_partner_refused(run(job().mount_command(0)));
  expect_partner_refused(run(run_script(options, "touch ran")));
  EXPECT_FALSE(present(sandbox().root() / "ran"));
}

TEST_F(SharedStageTest, DeclaringAStageLocalOverridesTheProbe) {
  REQUIRE_ROOT("to give nodes host names");
  start_with_partners({.nodes = 2,
                       .mount_options = {"--stage-scope", "local"},
                       .prepare_host = take_host_name,
                       .stage = shared()});
  EXPECT_EQ(partner_of(0), 1);
}

TEST_F(SharedStageTest, ANodeWhoseGlobalIsNotTheJobsIsRefused) {
  start({.nodes = 1});
  const Path elsewhere = sandbox().make_directory("elsewhere");
  const Path mountpoint = sandbox().make_directory("stray");
  const Outcome outcome = run(
      warren_command({"mount", mountpoint, "--global", elsewhere, "--job", job().id(), "--key",
                      job().key(), "--coordinator", fmt::format("tcp://127.0.0.1:{}", job().port()),
                      "--node", "stray", "--stage", shared()}));
  EXPECT_TRUE(failed_naming(outcome, {"--global"}));
  EXPECT_EQ(mounts_under(mountpoint), std::vector<Path>{});
  EXPECT_EQ(list(elsewhere), Names{});
  EXPECT_EQ(list(shared()), Names{});
}

}  // namespace
}  // namespace warren::testing

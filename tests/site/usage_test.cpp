// What a newcomer meets: help, mistakes, addresses, and a job that is cut short.

#include <sys/mount.h>

#include "faults/fault_test.h"
#include "faults/hosts.h"

namespace warren::testing {
namespace {

using UsageTest = FaultTest;

std::string refusal_of(const Arguments& arguments) {
  const Outcome outcome = run(warren_command(arguments));
  EXPECT_TRUE(exited_with(outcome, 2));
  return outcome.err;
}

TEST_F(UsageTest, AMissingCommandShowsThoseThatThereAre) {
  EXPECT_TRUE(contains(refusal_of({}), "recover"));
  EXPECT_TRUE(contains(refusal_of({"dw"}), "teardown"));
  EXPECT_EQ(must_run(warren_command({"help", "run"})), must_run(warren_command({"run", "--help"})));
}

TEST_F(UsageTest, AMistakeIsNamedRatherThanWhatFollowsFromIt) {
  EXPECT_TRUE(contains(refusal_of({"run", "--globl", "/", "--", "true"}), "\"--globl\" is not"));
  EXPECT_TRUE(contains(refusal_of({"dw", "stup"}), "\"stup\" is not a command"));
  EXPECT_TRUE(contains(refusal_of({"dw", "setup"}), "`warren dw setup --help`"));
  EXPECT_TRUE(contains(refusal_of({"drain", "/", "--timeout", "5m"}), "number of seconds"));
  EXPECT_TRUE(failed_naming(
      run(warren_command({"run", "--global", global(), "--stage", "/missing", "--", "true"})),
      {"--stage"}));
}

TEST_F(UsageTest, ACommandThatWritesPastTheMountGetsAHint) {
  EXPECT_TRUE(contains(run(run_script({}, "echo data >global/f")).err, "$WARREN_MOUNT"));
  EXPECT_FALSE(contains(run(run_script({}, "echo data >$WARREN_MOUNT/g")).err, "$WARREN_MOUNT"));
}

TEST_F(UsageTest, AnEmptyFilesetDoesNotOpenAllOfGlobal) {
  const Path file = sandbox().root() / "maps.toml";
  write_file(file, "[nodemap.default]\nfileset = \"\"\n");
  EXPECT_TRUE(failed_naming(run(warren_command({"nodemap", "--nodemaps", file, "tree"})),
                            {"line 2", "empty"}));
}

TEST_F(UsageTest, TheCoordinatorListensOnAnInterfaceByItsName) {
  EXPECT_TRUE(succeeded(run(run_script({"--listen", "tcp://lo:*"}, "true"))));
}

// Debian's /etc/hosts gives a host's own name a loopback address.
TEST_F(UsageTest, AHostsOwnNameStandsForItsPublicAddress) {
  REQUIRE_ROOT("to make network namespaces");
  constexpr int kCoordinator = 1;
  const PrivateNetwork network(1);
  const Path hosts = sandbox().root() / "hosts";
  write_file(hosts, "127.0.1.1 host-1\n");
  prepare({.nodes = 1,
           .prepare_host = [&](int host) { network.enter(host); },
           .coordinator_host = PrivateNetwork::address(kCoordinator)});
  Command command = job().coordinator_command();
  *std::next(std::ranges::find(command.arguments, "--listen")) =
      fmt::format("tcp://host-1:{}", job().port());
  command.prepare = [&] {
    network.enter(kCoordinator);
    checked(unshare(CLONE_NEWNS), "unshare");
    checked(mount(nullptr, "/", nullptr, MS_REC | MS_SLAVE, nullptr), "mount");
    checked(mount(hosts.c_str(), "/etc/hosts", nullptr, MS_BIND, nullptr), "mount");
  };
  const Process coordinator(command);
  job().start_node(0);
  EXPECT_TRUE(eventually([&] { return !mounts_under(on(0)).empty(); }));
}

// Ctrl-C on mpirun ends in SIGKILL for each task, long before a drain is over.
TEST_F(UsageTest, ARunThatIsKilledLeavesNoKeyBehind) {
  Process job(run_script({}, R"(echo data >"$WARREN_MOUNT/f"; echo ready; exec sleep infinity)"));
  job.await_output("ready");
  job.stop(SIGKILL);
  EXPECT_TRUE(eventually([&] { return list(sandbox().root() / "tmp").empty(); }));
  EXPECT_TRUE(holds(global() / "f", "data\n"));
}

TEST_F(UsageTest, RecoverFindsTheStagesByItself) {
  start({.nodes = 2, .paused = true});
  write_file(on(1) / "f", "data");
  await_journal_on_global();
  job().kill();
  EXPECT_TRUE(succeeded(run(recover_command(job(), {}, {}))));
  EXPECT_TRUE(holds(global() / "f", "data"));
  job().expect_no_files_left();
}

// There, the hosts of a job would all wait for the one that has locked them.
TEST_F(UsageTest, MountPointsAvoidASharedTmpdir) {
  start({.nodes = 1});
  Command command = run_script({}, R"(printf %s "$WARREN_MOUNT")");
  *std::next(std::ranges::find(command.arguments, "--job")) = fmt::format("test-{}", getpid());
  command.prepare = [tmp = on(0)] { setenv("TMPDIR", tmp.c_str(), 1); };
  EXPECT_TRUE(must_run(command).starts_with(fmt::format("/tmp/warren-{}/", geteuid())));
}

// Open MPI 4 has only 65,536 names for its jobs.
TEST_F(UsageTest, TwoLaunchesOfOneNameAreTwoJobs) {
  const auto job_of = [&](const std::string& key) {
    const Arguments environment = {"env", "OMPI_COMM_WORLD_SIZE=2", "OMPI_COMM_WORLD_LOCAL_SIZE=2",
                                   "PMIX_NAMESPACE=65537",
                                   "OMPI_MCA_orte_precondition_transports=" + key};
    const Arguments task =
        warren_command({"run", "--global", global(), "--", "printenv", "WARREN_MOUNT"}).arguments;
    Process second(Command{environment + Arguments{"OMPI_COMM_WORLD_RANK=1"} + task});
    std::string mount = must_run({environment + Arguments{"OMPI_COMM_WORLD_RANK=0"} + task});
    EXPECT_EQ(second.wait().out, mount);
    return mount;
  };
  EXPECT_NE(job_of("1-1"), job_of("2-2"));
}

TEST_F(UsageTest, DataOnAnotherHostIsNotCalledLost) {
  REQUIRE_ROOT("to give the nodes host names");
  start({.nodes = 2, .paused = true, .prepare_host = take_host_name});
  write_file(on(1) / "f", "data");
  job().kill();
  const auto recover_on = [&](int host, const Arguments& options) {
    Command command = recover_command(job(), {host}, Arguments{"--state", job().state()} + options);
    command.prepare = [host] { take_host_name(host); };
    return run(command);
  };
  EXPECT_EQ(recover_on(0, {"--dry-run"}).out, "elsewhere: \"f\" bytes 0-3 (node \"node1\")\n");
  EXPECT_EQ(recover_on(0, {"--dry-run", "--skip-lost"}).out, lost_line("f", 0, 4, 1));
  const Outcome first = recover_on(0, {});
  EXPECT_TRUE(failed_naming(first, {"host-1"}));
  EXPECT_EQ(first.out, "");
  EXPECT_TRUE(succeeded(recover_on(1, {})));
  EXPECT_TRUE(holds(global() / "f", "data"));
}

}  // namespace
}  // namespace warren::testing

// A job that cannot start says why, once, and leaves no mount or process behind.

#include <sched.h>
#include <sys/mount.h>
#include <sys/sysmacros.h>

#include <algorithm>
#include <sstream>

#include "support/fixtures.h"

namespace warren::testing {
namespace {

Command with_option(Command command, const std::string& option, const std::string& value) {
  const auto found = std::ranges::find(command.arguments, option);
  if (found == command.arguments.end()) {
    command.arguments.insert(command.arguments.begin() + 2, {option, value});
  } else {
    found[1] = value;
  }
  return command;
}

// Gives the calling process the /dev of a container that was started without FUSE.
void hide_dev_fuse() {
  checked(unshare(CLONE_NEWNS), "unshare");
  checked(mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr), "make mounts private");
  checked(mount("dev", "/dev", "tmpfs", 0, nullptr), "mount /dev");
  checked(mknod("/dev/null", S_IFCHR | 0666, makedev(1, 3)), "mknod");
  checked(mknod("/dev/urandom", S_IFCHR | 0666, makedev(1, 9)), "mknod");
}

class StartupErrorTest : public JobTest {
 protected:
  void SetUp() override { prepare({.nodes = 1}); }

  [[nodiscard]] std::string missing() const { return sandbox().root() / "missing"; }

  Command run_command() {
    return warren_command({"run", "--global", global(), "--stage", job().stage(0), "--local-nodes",
                           "3", "--", "echo", "the command ran"});
  }

  void expect_refusal(const Command& command, const std::string& cause) {
    const auto processes_before = descendants();
    const auto mounts_before = mounts_under(sandbox().root());
    const Outcome outcome = run(command);
    EXPECT_GT(outcome.status, 0);
    EXPECT_LT(outcome.status, kSignalled);
    EXPECT_EQ(outcome.out, "");

    int lines_with_cause = 0;
    std::istringstream lines(outcome.err);
    for (std::string line; std::getline(lines, line);) {
      if (contains(line, cause)) ++lines_with_cause;
    }
    EXPECT_EQ(lines_with_cause, 1) << "lines that name " << cause << " in:\n" << outcome.err;
    // The cause, and perhaps a line for the next step.
    EXPECT_LE(std::ranges::count(outcome.err, '\n'), 2) << outcome.err;

    EXPECT_EQ(descendants(), processes_before);
    EXPECT_EQ(mounts_under(sandbox().root()), mounts_before);
    if (processes_before.empty()) expect_no_files();
  }

 private:
  void expect_no_files() {
    EXPECT_EQ(list(global()), Names{});
    EXPECT_EQ(list(job().stage(0)), Names{});
  }
};

TEST_F(StartupErrorTest, MissingGlobal) {
  for (const auto& command : {run_command(), job().coordinator_command(), job().mount_command(0)}) {
    expect_refusal(with_option(command, "--global", missing()), missing());
  }
  EXPECT_FALSE(present(missing()));
}

TEST_F(StartupErrorTest, GlobalIsAFile) {
  expect_refusal(with_option(run_command(), "--global", job().key()), job().key());
}

TEST_F(StartupErrorTest, MissingMountPoint) {
  job().start_coordinator();
  fs::remove(on(0));
  expect_refusal(job().mount_command(0), on(0));
}

TEST_F(StartupErrorTest, StageThatCannotBeMade) {
  const std::string stage = job().key() / "stage";
  expect_refusal(with_option(run_command(), "--stage", stage), stage);
}

TEST_F(StartupErrorTest, MissingKey) {
  for (const auto& command : {job().coordinator_command(), job().mount_command(0)}) {
    expect_refusal(with_option(command, "--key", missing()), missing());
  }
}

TEST_F(StartupErrorTest, DamagedKey) {
  write_file(job().key(), "not a key\n");
  expect_refusal(job().coordinator_command(), job().key());
  expect_refusal(job().mount_command(0), job().key());
}

// Replacing the key of a running job would lock out every node that restarts.
TEST_F(StartupErrorTest, KeygenKeepsAnExistingFile) {
  const std::string key = read_file(job().key());
  expect_refusal(warren_command({"keygen", job().key()}), job().key());
  EXPECT_TRUE(holds(job().key(), key));
}

TEST_F(StartupErrorTest, TakenPort) {
  job().port_reservation().listen();
  expect_refusal(job().coordinator_command(), std::to_string(job().port()));
}

TEST_F(StartupErrorTest, UnreachableCoordinator) {
  expect_refusal(with_option(job().mount_command(0), "--connect-timeout", "1"),
                 std::to_string(job().port()));
}

TEST_F(StartupErrorTest, MalformedAddress) {
  expect_refusal(with_option(job().coordinator_command(), "--listen", "nonsense"), "nonsense");
  expect_refusal(with_option(job().mount_command(0), "--coordinator", "nonsense"), "nonsense");
}

TEST_F(StartupErrorTest, NoDevFuse) {
  REQUIRE_ROOT("to hide /dev/fuse");
  const auto without_fuse = [](Command command) {
    command.prepare = hide_dev_fuse;
    return command;
  };
  expect_refusal(without_fuse(run_command()), "/dev/fuse");
  job().start_coordinator();
  expect_refusal(without_fuse(job().mount_command(0)), "/dev/fuse");
}

TEST_F(StartupErrorTest, BadSizes) {
  expect_refusal(with_option(run_command(), "--capacity", "plenty"), "plenty");
  expect_refusal(with_option(run_command(), "--capacity", "1M"), "capacity");
  expect_refusal(with_option(run_command(), "--drain-rate", "5X"), "5X");
}

TEST_F(StartupErrorTest, NoLocalNodes) {
  expect_refusal(with_option(run_command(), "--local-nodes", "0"), "--local-nodes");
}

// Both become parts of paths, on global and on the stage.
TEST_F(StartupErrorTest, JobOrNodeNameThatIsAPath) {
  expect_refusal(with_option(job().coordinator_command(), "--job", "../up"), "../up");
  expect_refusal(with_option(job().mount_command(0), "--node", "../up"), "../up");
}

TEST_F(StartupErrorTest, ANodeThatIsAlreadyRunning) {
  job().start();
  job().pause();
  write_file(on(0) / "f", "undrained");
  Command twin = job().mount_command(0);
  std::ranges::replace(twin.arguments, on(0).string(), sandbox().make_directory("twin").string());
  expect_refusal(twin, "node0");
  EXPECT_TRUE(holds(on(0) / "f", "undrained"));
}

TEST_F(StartupErrorTest, ControlOfADirectoryThatIsNotAMount) {
  for (const char* verb : {"status", "pause", "resume", "drain", "unmount"}) {
    expect_refusal(warren_command({verb, on(0)}), on(0));
  }
}

}  // namespace
}  // namespace warren::testing

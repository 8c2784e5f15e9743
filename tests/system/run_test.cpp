// `warren run`: a whole job around one command.

#include <csignal>

#include "support/fixtures.h"
#include "support/interleave.h"

namespace warren::testing {
namespace {

class RunTest : public JobTest {
 protected:
  [[nodiscard]] Command run_command(const Arguments& options, const Arguments& command) const {
    return warren_command(Arguments{"run", "--global", global(), "--stage", stage_} + options +
                          Arguments{"--"} + command);
  }

  [[nodiscard]] Outcome run_script(const Arguments& options, const std::string& script) const {
    return run(run_command(options, {"bash", "-ec", script}));
  }

  void TearDown() override {
    EXPECT_EQ(descendants(), std::vector<pid_t>{});
    EXPECT_EQ(mounts_under(scratch_root()), std::vector<Path>{});
    EXPECT_EQ(list(stage_), Names{});
    EXPECT_FALSE(present(global() / kJobDirectory));
  }

 private:
  Path stage_ = sandbox().make_directory("stage");
};

TEST_F(RunTest, DrainsWhatTheCommandWroteAndSummarisesOnStderr) {
  const Outcome outcome = run_script({}, R"(echo data >"$WARREN_MOUNT/f"; echo "$WARREN_MOUNT")");
  ASSERT_TRUE(succeeded(outcome));
  EXPECT_TRUE(holds(global() / "f", "data\n"));
  EXPECT_NE(outcome.err, "");
  ASSERT_EQ(outcome.out.find('\n'), outcome.out.size() - 1) << "stdout is the command's alone";
  EXPECT_FALSE(present(outcome.out.substr(0, outcome.out.size() - 1))) << "the mount point is left";
}

TEST_F(RunTest, NeedsNoOptionButGlobal) {
  must_run(warren_command(
      {"run", "--global", global(), "--", "sh", "-c", R"(echo data >"$WARREN_MOUNT/f")"}));
  EXPECT_TRUE(holds(global() / "f", "data\n"));
}

TEST_F(RunTest, ExitsWithTheCommandsStatusAndStillDrains) {
  EXPECT_TRUE(exited_with(run_script({}, R"(echo data >"$WARREN_MOUNT/f"; exit 42)"), 42));
  EXPECT_TRUE(holds(global() / "f", "data\n"));
}

TEST_F(RunTest, ReportsACommandKilledByASignal) {
  EXPECT_TRUE(exited_with(run_script({}, "kill -KILL $$"), kSignalled + SIGKILL));
}

TEST_F(RunTest, NamesACommandThatDoesNotExist) {
  const Outcome outcome = run(run_command({}, {"no-such-program"}));
  EXPECT_NE(outcome.status, 0);
  EXPECT_TRUE(contains(outcome.err, "no-such-program"));
}

TEST_F(RunTest, PassesArgumentsUntouched) {
  EXPECT_EQ(must_run(run_command({}, {"printf", "[%s]", "a b", "$HOME;*", "", "--global", "--"})),
            "[a b][$HOME;*][][--global][--]");
}

// Whatever a failing test leaves mounted there is removed with the rest.
TEST_F(RunTest, MountsUnderTmpdirByDefault) {
  const Outcome outcome = run_script({}, R"(printf %s "$WARREN_MOUNT")");
  EXPECT_TRUE(outcome.out.starts_with((scratch_root() / "tmp/").string())) << outcome.out;
}

TEST_F(RunTest, StartsInsideTheMountWhenTheDirectoryLiesUnderGlobal) {
  fs::create_directories(global() / "a/b");
  Command command = run_command(
      {}, {"bash", "-ec", R"sh(test "$(pwd -P)" = "$WARREN_MOUNT/a/b"; echo data >f)sh"});
  command.directory = global() / "a/b";
  must_run(command);
  EXPECT_TRUE(holds(global() / "a/b/f", "data\n"));
}

TEST_F(RunTest, StaysInADirectoryOutsideGlobal) {
  Command command = run_command({}, {"pwd", "-P"});
  command.directory = sandbox().make_directory("global-neighbour");
  EXPECT_EQ(must_run(command), command.directory.string() + "\n");
}

TEST_F(RunTest, MountsWhereItIsTold) {
  const Path mount = sandbox().make_directory("a mount, oddly named");
  const Outcome outcome =
      run_script({"--mount", mount}, R"(echo data >"$WARREN_MOUNT/f"; printf %s "$WARREN_MOUNT")");
  ASSERT_TRUE(succeeded(outcome));
  EXPECT_EQ(outcome.out, mount.string());
  EXPECT_TRUE(holds(global() / "f", "data\n"));
  EXPECT_EQ(list(mount), Names{});
}

TEST_F(RunTest, MountsOverGlobalSoThatPathsNeedNotChange) {
  write_file(global() / "input", "data\n");
  Command command =
      run_command({"--mount", global()}, {"sh", "-ec", "cp input output; stat -fc %t ."});
  command.directory = global();
  EXPECT_EQ(must_run(command), "65735546\n") << "FUSE's magic number";
  EXPECT_TRUE(holds(global() / "output", "data\n"));
}

TEST_F(RunTest, LocalNodesAreSeparateMountsOfOneJob) {
  const Records records = {.size = 3001, .count = 2000};
  const std::string script = R"(
    IFS=: read -ra mounts <<<"$WARREN_MOUNTS"
    stat -c %d "${mounts[@]}" | sort -u | wc -l
    "$@" "${mounts[@]/%//shared}" >/dev/null)";
  EXPECT_EQ(must_run(run_command({"--local-nodes", "4"}, Arguments{"bash", "-ec", script, "bash"} +
                                                             records.command("rdwr"))),
            "4\n");
  EXPECT_EQ(records.wrong_bytes(global() / "shared"), 0);
}

TEST_F(RunTest, PassesOptionsToItsNodes) {
  const Arguments status =
      Arguments{"sh", "-c", R"("$0" status --json "$WARREN_MOUNT")"} + warren_command({}).arguments;
  EXPECT_EQ(parse_status(must_run(run_command({"--capacity", "8M"}, status))).stage.capacity_bytes,
            8 * kMiB);
}

TEST_F(RunTest, AProcessThatOutlivesTheCommandFinishesItsFile) {
  write_file(global() / "f", "old");
  EXPECT_TRUE(succeeded(run_script({}, R"(cd "$WARREN_MOUNT"
      { while kill -0 $$ 2>/dev/null; do sleep 0.01; done; sleep 0.3; echo late; } >f &)")));
  EXPECT_TRUE(holds(global() / "f", "late\n"));
  await("its end", [] { return descendants().empty(); });
}

TEST_F(RunTest, SigtermEndsTheCommandAndDrains) {
  Process job(run_command(
      {"--drain-rate", "16K"},
      {"bash", "-ec",
       R"(head -c 16M /dev/urandom >"$WARREN_MOUNT/f"; echo ready; exec tail -f /dev/null)"}));
  job.await_output("ready");
  EXPECT_TRUE(exited_with(job.stop(SIGTERM), kSignalled + SIGTERM));
  EXPECT_EQ(status_of(global() / "f").st_size, 16 * kMiB);
}

}  // namespace
}  // namespace warren::testing

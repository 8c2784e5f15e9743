// #DW directives on real mounts, under `warren run` and as a hook's steps.

#include <fmt/core.h>

#include <csignal>

#include "layout/two_hosts.h"

namespace warren::testing {
namespace {

class DirectiveTest : public JobTest {
 protected:
  // In `text`, "G/" stands for global.
  [[nodiscard]] std::string dw(std::string text) const {
    for (size_t at = 0; (at = text.find("=G/", at)) != std::string::npos;)
      text.replace(at + 1, 1, global());
    return text;
  }

  [[nodiscard]] Command warren(const Arguments& words, const Arguments& rest = {}) const {
    return {Arguments{"env", "TMPDIR=" + local_.native()} +
            warren_command(words +
                           Arguments{"--global", global(), "--job", "j", "--stage", stage_} + rest)
                .arguments};
  }

  [[nodiscard]] Outcome run_with(const std::string& directives, const std::string& script,
                                 const Arguments& options = {}) const {
    return run(
        warren({"run"}, options + Arguments{"--dw", dw(directives), "--", "bash", "-ec", script}));
  }

  [[nodiscard]] Command step(const std::string& name, const std::string& host,
                             const Arguments& rest = {}) const {
    return warren({"dw", name}, Arguments{"--node", host} + rest);
  }

  // Returns the mount point of the scratch "ab".
  [[nodiscard]] Path set_up(const std::string& host, const std::string& directives) const {
    must_run(step("setup", host, {"--dw", dw(directives), "--listen", "tcp://127.0.0.1:*"}));
    const std::string first = must_run(step("env", host));
    return first.substr(0, first.find('\n')).substr(std::string("DW_JOB_ab=").size());
  }

  void TearDown() override {
    EXPECT_EQ(mounts_under(sandbox().root()), std::vector<Path>{});
    EXPECT_EQ(list(stage_), Names{});
    EXPECT_EQ(list(local_), Names{});
    EXPECT_FALSE(present(global() / kJobDirectory));
  }

 private:
  Path stage_ = sandbox().make_directory("stage");
  Path local_ = sandbox().make_directory("tmp");
};

Names files_under(const Path& directory) {
  Names files;
  for (const auto& entry : fs::recursive_directory_iterator(directory)) {
    if (!entry.is_directory()) files.push_back(entry.path().lexically_relative(directory));
  }
  std::sort(files.begin(), files.end());
  return files;
}

TEST_F(DirectiveTest, TwoHostsWithTwoNodesEachCopyOutFourFiles) {
  REQUIRE_ROOT("to name hosts");
  const std::string directives =
      dw("#DW jobdw type=xfs capacity=1MiB name=my-fs "
         "#DW copy_out source=$DW_JOB_my_fs/data.out destination=G/out/");
  for (const Outcome& task : launch(sandbox(), {0, 1},
                                    {"--dw", directives, "--local-nodes", "2", "--", "bash", "-ec",
                                     kWriteDataOut, "bash", "WARREN_MOUNTS_my_fs"})) {
    EXPECT_TRUE(succeeded(task));
  }
  expect_four_files(global() / "out");
}

// A job script passes its own value to the tasks on all hosts.
TEST_F(DirectiveTest, AScratchHasTheSamePathOnEveryHost) {
  REQUIRE_ROOT("to name hosts");
  const auto tasks = launch(sandbox(), {0, 1},
                            {"--dw", "jobdw type=xfs capacity=1MiB name=ab", "--", "sh", "-c",
                             "echo ${DW_JOB_ab#$TMPDIR}"});
  ASSERT_TRUE(contains(tasks[0].out, "-ab"));
  EXPECT_EQ(tasks[0].out, tasks[1].out);
}

TEST_F(DirectiveTest, TheTasksOfAllHostsShareALustreScratch) {
  REQUIRE_ROOT("to name hosts");
  write_file(global() / "log", "start\n");
  const std::string directives =
      dw("jobdw type=lustre capacity=1MiB name=ab\n"
         "copy_in source=G/log destination=$DW_JOB_ab\n"
         "copy_out source=$DW_JOB_ab/log destination=G/out/");
  for (const Outcome& task :
       launch(sandbox(), {0, 0, 1, 1},
              {"--dw", directives, "--", "sh", "-c", "echo task >>$DW_JOB_ab/log"})) {
    EXPECT_TRUE(succeeded(task));
  }
  EXPECT_TRUE(holds(global() / "out/log", "start\ntask\ntask\ntask\ntask\n"));
}

TEST_F(DirectiveTest, ALinkThatIsCopiedOutStandsForWhatItLeadsTo) {
  EXPECT_TRUE(
      succeeded(run_with("jobdw type=lustre capacity=1MiB name=ab\n"
                         "copy_out source=$DW_JOB_ab/latest destination=G/out/\n"
                         "copy_out source=$DW_JOB_ab/best destination=G/out/",
                         "cd $DW_JOB_ab; mkdir step-9; echo data >step-9/f; ln -s step-9 latest; "
                         "ln -s step-9/f best")));
  EXPECT_TRUE(holds(global() / "out/latest/f", "data\n"));
  EXPECT_TRUE(holds(global() / "out/best", "data\n"));
}

struct Row {
  const char* name;
  const char* source;  // After $DW_JOB_ab.
  std::vector<const char*> destinations;
  std::vector<Names> results;  // One for each destination, or one for all.
};

// Under each case's own directory, "D" exists and holds the file "old".
const std::vector<Row>& placement_table() {
  static const std::vector<const char*> kAnyDirectory{"D", "D/", "M", "M/"};
  const auto into = [](const Names& files) {
    std::vector<Names> results;
    for (const std::string top : {"D", "D", "M", "M"}) {
      results.emplace_back();
      for (const std::string& file : files) results.back().push_back(top + "/I/" + file);
    }
    return results;
  };
  static const std::vector<Row> kRows{
      {"FileIntoDirectory", "/job/f", {"D", "D/"}, {{"D/I/f"}, {"D/I/f"}}},
      {"FileOntoFile", "/job/f", {"D/old"}, {{"D/I/old"}}},
      {"FileToMissingFile", "/job/f", {"D/g", "D/a/b/g"}, {{"D/I/g"}, {"D/a/b/I/g"}}},
      {"FileToMissingDirectory", "/job/f", {"D/a/", "D/a/b/"}, {{"D/a/I/f"}, {"D/a/b/I/f"}}},
      {"Directory", "/job", kAnyDirectory, into({"job/f", "job/sub/s"})},
      {"Subdirectory", "/job/sub", kAnyDirectory, into({"sub/s"})},
      {"Contents", "/job/", kAnyDirectory, into({"f", "sub/s"})},
      {"Root", "", kAnyDirectory, into({"job/f", "job/sub/s"})},
      {"RootWithSlash", "/", kAnyDirectory, into({"job/f", "job/sub/s"})}};
  return kRows;
}

class PlacementTest : public DirectiveTest, public ::testing::WithParamInterface<Row> {
 protected:
  // With the host "h", I is "h-0".
  void expect_row(const std::string& type, const std::string& index) {
    const Row& row = GetParam();
    std::string directives = fmt::format("jobdw type={} capacity=1MiB name=ab", type);
    const auto home = [&](size_t i) { return global() / (type + std::to_string(i)); };
    for (size_t i = 0; i < row.destinations.size(); ++i) {
      fs::create_directories(home(i) / "D");
      write_file(home(i) / "D/old", "old");
      directives += fmt::format("\ncopy_out source=$DW_JOB_ab{} destination={}/{}", row.source,
                                home(i).native(), row.destinations[i]);
    }
    shell(set_up("h", directives), "mkdir -p job/sub; printf new >job/f; printf new >job/sub/s");
    must_run(step("teardown", "h"));
    for (size_t i = 0; i < row.destinations.size(); ++i) {
      std::map<std::string, std::string> expected{{"D/old", "old"}};
      for (std::string file : row.results[i])
        expected[file.replace(file.find("I/"), 2, index)] = "new";
      std::map<std::string, std::string> found;
      for (const std::string& file : files_under(home(i))) found[file] = read_file(home(i) / file);
      EXPECT_EQ(found, expected) << type << " to " << row.destinations[i];
    }
  }
};

TEST_P(PlacementTest, HoldsWithAnIndexAndWithout) {
  expect_row("xfs", "h-0/");
  expect_row("lustre", "");
}

INSTANTIATE_TEST_SUITE_P(Table, PlacementTest, ::testing::ValuesIn(placement_table()),
                         [](const auto& row) { return row.param.name; });

TEST_F(DirectiveTest, TakesThemFromTheScriptThatItRuns) {
  fs::create_directory(global() / "in");
  write_file(global() / "in/f", "input\n");
  write_file(sandbox().root() / "job.sh", dw(R"sh(#!/bin/bash -e
#DW jobdw type=gfs2 capacity=1MiB name=my-fs
#DW copy_in source=G/in destination=$DW_JOB_my-fs/a/b
IFS=: read -ra mounts <<<"$WARREN_MOUNTS_my_fs"
cat "${mounts[@]/%//a/b/in/f}"
test "$DW_JOB_my_fs" = "${mounts[0]}"
test "$DW_JOB_GFS2" = "$DW_JOB_my_fs"
test "$DW_JOBS" = "my-fs:$DW_JOB_my_fs"
)sh"));
  fs::permissions(sandbox().root() / "job.sh", fs::perms::owner_all);
  EXPECT_EQ(must_run(warren({"run"}, {"--local-nodes", "2", "--", sandbox().root() / "job.sh"})),
            "input\ninput\n");
  EXPECT_EQ(must_run(warren({"run"}, {"--", "bash", "-e", sandbox().root() / "job.sh"})),
            "input\n");
  EXPECT_EQ(list(global()), Names{"in"}) << "what is not copied out is gone";
}

TEST_F(DirectiveTest, CopiesInFromGlobalEvenIfANodesDirectoryCoversIt) {
  write_file(global() / "f", "input");
  const Outcome outcome =
      run_with("jobdw type=lustre capacity=1MiB name=ab\ncopy_in source=G/f destination=$DW_JOB_ab",
               "cat $DW_JOB_ab/f", {"--layout", "per-node", "--mount", global()});
  EXPECT_TRUE(succeeded(outcome));
  EXPECT_EQ(outcome.out, "input");
}

TEST_F(DirectiveTest, AMistakeOrAFailedCopyInKeepsTheCommandFromStarting) {
  write_file(global() / "large", pattern(1, 2 * kMiB));
  for (const auto& [directive, cause] : std::map<std::string, std::string>{
           {"persistentdw name=cd", "--dw, line 2: \"persistentdw\" is not supported"},
           {"copy_in source=G/missing destination=$DW_JOB_ab", "No such file"},
           {"copy_in source=G/large destination=$DW_JOB_ab", "No space left"}}) {
    const Outcome outcome =
        run_with("jobdw type=lustre capacity=1MiB name=ab\n" + directive, "echo started");
    EXPECT_TRUE(exited_with(outcome, 1));
    EXPECT_EQ(outcome.out, "");
    EXPECT_TRUE(contains(outcome.err, cause));
  }
}

TEST_F(DirectiveTest, AFailedCopyOutKeepsTheDataForAnotherTry) {
  write_file(global() / "blocked", "a file where a directory must go");
  const Outcome outcome = run_with(
      "jobdw type=lustre capacity=1MiB name=ab\n"
      "copy_out source=$DW_JOB_ab/f destination=G/blocked/\n"
      "copy_out source=$DW_JOB_ab/f destination=G/fine",
      "echo result >$DW_JOB_ab/f");
  EXPECT_TRUE(exited_with(outcome, 1));
  EXPECT_TRUE(contains(outcome.err, "warren dw teardown --global"));
  EXPECT_TRUE(holds(global() / "fine", "result\n"));
  EXPECT_TRUE(holds(global() / ".warren/j.dw/data/ab/f", "result\n"));
  EXPECT_TRUE(
      contains(run_with("jobdw type=xfs capacity=1MB name=ab", "true").err, "an earlier job"));
  fs::remove(global() / "blocked");
  must_run(warren({"dw", "teardown"}));
  EXPECT_TRUE(holds(global() / "blocked/f", "result\n"));
}

// Opening a file waits for whoever has a lease on it, so this copy does not end by itself.
TEST_F(DirectiveTest, ASignalStopsACopyInAndLeavesNothing) {
  write_file(global() / "f", "input");
  Process holder([&] {
    std::ignore = std::signal(SIGIO, [](int) { announce("opened"); });
    const File file(global() / "f", O_RDWR);
    checked(fcntl(file.fd(), F_SETLEASE, F_WRLCK), "take a lease");
    announce("ready");
    wait_to_be_killed();
  });
  holder.await_output("ready");
  Process job(warren(
      {"run"},
      {"--dw",
       dw("jobdw type=lustre capacity=1MiB name=ab\ncopy_in source=G/f destination=$DW_JOB_ab"),
       "--", "echo", "started"}));
  holder.await_output("opened");
  const Outcome outcome = job.stop(SIGINT);
  EXPECT_TRUE(contains(outcome.err, "stopped by a signal"));
  EXPECT_EQ(outcome.out, "");
}

TEST_F(DirectiveTest, CopiesOutAfterACommandThatFailed) {
  EXPECT_TRUE(exited_with(
      run_with("jobdw type=lustre capacity=1MiB name=ab\n"
               "copy_out source=$DW_JOB_ab/f destination=G/made",
               "echo log >$DW_JOB_ab/f; mkdir $WARREN_MOUNT/made; exit 3", {"--mount", global()}),
      3));
  EXPECT_TRUE(holds(global() / "made/f", "log\n")) << "into the directory that the command made";
}

// Writes until it is refused, and returns the bytes written.
off_t fill(const Path& path) {
  const File file = File::create(path);
  const std::string block = pattern(2, 10'000);
  off_t total = 0;
  for (ssize_t put = 0; (put = write(file.fd(), block.data(), block.size())) > 0;) total += put;
  EXPECT_EQ(errno, ENOSPC);
  return total;
}

TEST_F(DirectiveTest, AScratchIsHeldToItsCapacity) {
  const Path scratch = set_up("h", "jobdw type=xfs capacity=9MB name=ab");
  EXPECT_EQ(fs::space(scratch).capacity, 9'000'000 / 512 * 512);
  EXPECT_EQ(fill(scratch / "f"), 9'000'000);
  EXPECT_EQ(fs::space(scratch).available, 0);
  patch_file(scratch / "f", 5, "an overwrite takes no room");
  fs::resize_file(scratch / "f", 8'000'000);
  EXPECT_EQ(fill(scratch / "g"), 1'000'000);
  fs::remove(scratch / "f");
  File::create(scratch / "sparse").write_at(100 * kMiB, pattern(3, 10'240));
  EXPECT_EQ(fill(scratch / "h"), 7'980'000);
  must_run(step("teardown", "h"));
}

TEST_F(DirectiveTest, HostsShareTheCapacityOfALustreScratch) {
  const std::string directives =
      "jobdw type=lustre capacity=9MB name=ab\n"
      "copy_out source=$DW_JOB_ab destination=G/out";
  const std::array scratch{set_up("h0", directives), set_up("h1", directives)};
  write_file(scratch[0] / "idle", pattern(4, 10'000));  // Its host is left with an allowance.
  EXPECT_EQ(fill(scratch[1] / "f"), 8'990'000);
  fs::remove(scratch[0] / "f");
  std::atomic<off_t> total = 0;
  in_parallel(2, [&](int host) { total += fill(scratch.at(host) / std::to_string(host)); });
  EXPECT_EQ(total, 8'990'000);
  Process leader(step("teardown", "h0"));
  await("the leader's unmount", [&] { return mounts_under(scratch[0].parent_path()).empty(); });
  fs::rename(scratch[1] / "idle", scratch[1] / "late");
  must_run(step("teardown", "h1"));
  EXPECT_TRUE(succeeded(leader.wait()));
  EXPECT_EQ(list(global() / "out"), (Names{"0", "1", "late"}));
}

TEST_F(DirectiveTest, TeardownRecoversAfterEveryProcessWasKilled) {
  const Path scratch = set_up("h",
                              "jobdw type=xfs capacity=1MiB name=ab\n"
                              "copy_out source=$DW_JOB_ab destination=G/out");
  must_run(warren_command({"pause", scratch}));
  write_file(scratch / "f", "undrained");
  for (const int signal : {SIGSTOP, SIGKILL}) {
    for (const pid_t process : descendants()) {
      if (contains(read_if_present(proc_directory(process) / "comm").value_or(""), "warren"))
        kill(process, signal);
    }
  }
  must_run(step("teardown", "h"));
  EXPECT_TRUE(holds(global() / "out/h-0/f", "undrained"));
}

TEST_F(DirectiveTest, CopiesOutOfSeveralScratchesRunInTheOrderWritten) {
  EXPECT_TRUE(
      succeeded(run_with("jobdw type=lustre capacity=1MiB name=aa\n"
                         "jobdw type=lustre capacity=1MiB name=bb\n"
                         "copy_out source=$DW_JOB_bb/f destination=G/out/\n"
                         "copy_out source=$DW_JOB_aa/f destination=G/out/",
                         "printf first >$DW_JOB_bb/f; printf last >$DW_JOB_aa/f")));
  EXPECT_TRUE(holds(global() / "out/f", "last"));
}

TEST_F(DirectiveTest, EachStepDoesNothingForAJobWithoutDirectives) {
  write_file(sandbox().root() / "job.sh", "#!/bin/sh\n#SBATCH -N1\ntrue\n");
  EXPECT_EQ(must_run(warren_command({"dw", "check", sandbox().root() / "job.sh"})), "");
  must_run(step("setup", "h", {sandbox().root() / "job.sh"}));
  EXPECT_EQ(must_run(step("env", "h")), "");
  must_run(step("teardown", "h"));
}

TEST_F(DirectiveTest, DiscardGivesUpACopyThatCannotSucceed) {
  std::ignore = set_up("h",
                       "jobdw type=xfs capacity=1MiB name=ab\n"
                       "copy_out source=$DW_JOB_ab/never destination=G/out");
  EXPECT_TRUE(contains(run(step("teardown", "h")).err, "failed for h-0: cannot find its source"));
  must_run(step("teardown", "h", {"--discard"}));
}

// Otherwise a symlink is all that a user would need to have root read or write anything.
TEST_F(DirectiveTest, RootsHookActsAsTheJobsUser) {
  REQUIRE_ROOT("to be the hook");
  const Path roots = sandbox().make_directory("roots");
  write_file(roots / "secret", "#DW not-for-the-user\n");
  fs::permissions(roots / "secret", fs::perms::owner_read);
  const auto hook = [](Command command) {
    command.arguments.insert(command.arguments.begin(), {"env", "SLURM_JOB_UID=65534"});
    return run(command);
  };
  EXPECT_TRUE(
      contains(hook(warren_command({"dw", "check", roots / "secret"})).err, "Permission denied"));
  const Outcome refused =
      hook(warren_command({"dw", "setup", "--global", global(), "--job", "j", "--stage", roots,
                           "--dw", "jobdw type=xfs capacity=1MiB name=ab"}));
  EXPECT_TRUE(contains(refused.err, "Permission denied"));
  EXPECT_EQ(list(roots), Names{"secret"});
}

}  // namespace
}  // namespace warren::testing

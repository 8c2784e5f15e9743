// `warren recover` finishes the drain of a dead job, and names what it cannot.

#include <sys/xattr.h>

#include <algorithm>
#include <climits>
#include <cstdlib>

#include "faults/fault_test.h"
#include "faults/hosts.h"

namespace warren::testing {
namespace {

class RecoverTest : public FaultTest {
 protected:
  // Returns what the job saw.
  Tree leave_a_dead_job(JobOptions options = {}) {
    options.paused = true;
    start(std::move(options));
    stale_journal_ = read_file(global_journal());
    Tree seen = change_everything();
    job().kill();
    return seen;
  }

  // The copy on global may lag behind the coordinator's own.
  void set_back_the_journal_on_global() { write_file(global_journal(), stale_journal_); }

  void expect_recovery(const Outcome& outcome, const Tree& seen) {
    EXPECT_TRUE(succeeded(outcome));
    EXPECT_EQ(outcome.out, "");
    EXPECT_TRUE(global_is(seen));
    job().expect_no_files_left();
  }

 private:
  std::string stale_journal_;
};

TEST_F(RecoverTest, PublishesAllThatTheJobSaw) {
  const Tree seen = leave_a_dead_job();
  expect_recovery(recover(), seen);
}

TEST_F(RecoverTest, FinishesADrainThatWasUnderWay) {
  start({.mount_options = {"--drain-rate", "1M"}, .paused = true});
  const Tree seen = change_everything();
  job().resume();
  await_drain_under_way();
  job().kill();
  expect_recovery(recover(), seen);
}

TEST_F(RecoverTest, FindsWritesThatTheCoordinatorNeverHeardOf) {
  start({.nodes = 2, .paused = true});
  const File first = File::create(on(0) / "f");
  const File second = File::create(on(1) / "g");
  first.write("heard of, ");
  ASSERT_EQ(status_of(on(1) / "f").st_size, 10);
  job().coordinator().stop(SIGKILL);
  first.write("and not");
  second.write("never reported");
  job().kill();
  EXPECT_TRUE(succeeded(recover()));
  EXPECT_TRUE(holds(global() / "f", "heard of, and not"));
  EXPECT_TRUE(holds(global() / "g", "never reported"));
}

TEST_F(RecoverTest, FindsEveryNodeAndTheJournalUnderOneStage) {
  const Path shared = sandbox().make_directory("shared");
  const Tree seen = leave_a_dead_job({.stage = shared, .state = shared});
  set_back_the_journal_on_global();
  expect_recovery(run(recover_command(job(), {0}, {})), seen);
}

TEST_F(RecoverTest, FindsTheJournalInTheDefaultPlace) {
  const Path state = sandbox().make_directory(fmt::format("tmp/warren-{}", geteuid()));
  fs::permissions(state, fs::perms::owner_all);
  const Tree seen = leave_a_dead_job({.state = state});
  set_back_the_journal_on_global();
  Command command = recover_command(job(), {0, 1, 2}, {});
  command.prepare = [&] { setenv("TMPDIR", state.parent_path().c_str(), 1); };
  EXPECT_TRUE(succeeded(run(command)));
  EXPECT_TRUE(global_is(seen));
}

TEST_F(RecoverTest, NeedsNothingFromTheCoordinatorsHost) {
  start({.paused = true});
  const Tree seen = change_everything();
  await_journal_on_global();
  job().kill();
  fs::remove_all(job().state() / list(job().state()).at(0));
  expect_recovery(run(recover_command(job(), {0, 1, 2}, {})), seen);
}

TEST_F(RecoverTest, FindsTheJournalWhereTheCoordinatorKeptIt) {
  const Tree seen = leave_a_dead_job();
  set_back_the_journal_on_global();
  expect_recovery(run(recover_command(job(), {0, 1, 2}, {})), seen);
}

// The stages hold writes to files that the copy on global has never heard of.
TEST_F(RecoverTest, KeepsTheStagesWhileTheEndOfTheJournalIsOnAnotherHost) {
  REQUIRE_ROOT("to give the coordinator a host name");
  const Tree seen = leave_a_dead_job({.prepare_host = take_host_name});
  set_back_the_journal_on_global();
  const Path out_of_reach = sandbox().root() / "out-of-reach";
  fs::rename(job().state(), out_of_reach);
  EXPECT_TRUE(failed_naming(run(recover_command(job(), {0, 1, 2}, {})), {"journal", "host-3"}));
  fs::rename(out_of_reach, job().state());
  expect_recovery(recover(), seen);
}

TEST_F(RecoverTest, RefusesWhileTheCoordinatorOrANodeRuns) {
  start({.nodes = 2, .paused = true});
  write_file(on(0) / "f", "data");
  job().node(0).stop(SIGKILL);
  job().node(1).stop(SIGKILL);
  EXPECT_TRUE(failed_naming(recover(), {"still running"}));
  job().restart_node(1);
  job().coordinator().stop(SIGKILL);
  EXPECT_TRUE(failed_naming(recover({"--skip-lost"}), {"still running"}));
  EXPECT_EQ(list_user_files(global()), Names{});
  job().kill();
  EXPECT_TRUE(succeeded(recover()));
  EXPECT_TRUE(holds(global() / "f", "data"));
}

TEST_F(RecoverTest, NamesAJobThatDoesNotExistAndCreatesNothing) {
  prepare();
  EXPECT_TRUE(failed_naming(recover(), {job().id()}));
  EXPECT_EQ(list(global()), Names{});
  job().expect_no_files_left();
}

TEST_F(RecoverTest, TakesNoDataFromAnEarlierJobOfTheSameName) {
  start({.nodes = 1, .paused = true});
  write_file(on(0) / "f", "earlier");
  job().kill();
  const Path earlier = sandbox().root() / "earlier";
  fs::rename(job().stage(0), earlier);
  fs::create_directory(job().stage(0));
  fs::remove_all(job().directory_on_global());
  job().start();
  write_file(on(0) / "f", "current");
  job().kill();

  const Arguments wrong_stage = {"--stage", earlier, "--state", job().state()};
  EXPECT_TRUE(exited_with(run(recover_command(job(), {}, wrong_stage)), 1));
  EXPECT_EQ(list_user_files(global()), Names{});
  EXPECT_TRUE(succeeded(recover()));
  EXPECT_TRUE(holds(global() / "f", "current"));
  EXPECT_NE(list(earlier), Names{});
}

TEST_F(RecoverTest, ADryRunChangesNothing) {
  leave_a_dead_job();
  const Tree stored = everything_stored();
  const Outcome outcome = recover({"--dry-run"});
  EXPECT_TRUE(succeeded(outcome));
  EXPECT_EQ(outcome.out, "");
  EXPECT_TRUE(same_tree(everything_stored(), stored));
}

TEST_F(RecoverTest, ToSavesWholeFilesUnderTheJobsNamesAndChangesNothingElse) {
  write_file(global() / "untouched", "already on global");
  const Tree seen = leave_a_dead_job();
  const Tree stored = everything_stored();
  const Path rescue = sandbox().make_directory("rescue");
  EXPECT_TRUE(succeeded(recover({"--to", rescue})));
  EXPECT_TRUE(same_tree(everything_stored(), stored));

  expect_recovery(recover(), seen);
  for (const char* file : {"final/contested", "final/empty", "final/sparse", "old/patched",
                           "old/rewritten", "old/shortened"}) {
    EXPECT_TRUE(holds(rescue / file, read_file(global() / file)));
  }
  EXPECT_TRUE(same_tree(snapshot(rescue / "final"), snapshot(global() / "final")));
  for (const char* absent : {"new", "old/removed", "untouched"}) {
    EXPECT_FALSE(present(rescue / absent)) << absent;
  }
}

TEST_F(RecoverTest, ToSavesEveryKindOfFileWithAllItsNamesAndAttributes) {
  fs::create_directory(global() / "private");
  fs::permissions(global() / "private", fs::perms::owner_all);
  write_file(global() / "private/patched", "old contents");
  set_acl(global() / "private/patched", "u::rw,u:1234:r,g::-,m::r,o::-");
  start({.nodes = 1, .paused = true});
  patch_file(on(0) / "private/patched", 0, "new");
  write_file(on(0) / std::string(NAME_MAX, 'n'), "the longest name");
  shell(on(0), R"(
    mkdir -p empty/inside closed; mkfifo pipe; ln -s nowhere link
    echo data >one; ln one closed/two; ln one gone; rm gone; chmod 555 closed)");
  checked(setxattr((on(0) / "one").c_str(), "user.origin", "lab", 3, 0), "setxattr");
  set_default_acl(on(0) / "empty", "u::rwx,u:1234:rx,g::-,m::rx,o::-");
  const Tree seen = snapshot(on(0));
  job().kill();

  const Path rescue = sandbox().make_directory("rescue");
  EXPECT_TRUE(succeeded(recover({"--to", rescue})));
  EXPECT_TRUE(same_tree(snapshot(rescue), seen));
  EXPECT_TRUE(fs::equivalent(rescue / "one", rescue / "closed/two"));
  fs::permissions(rescue / "closed", fs::perms::owner_all);  // So that it can be removed.
}

// Where no host sees all the stages. The parameter is the order of the visits.
class NodeByNodeTest : public RecoverTest, public ::testing::WithParamInterface<std::string> {};

TEST_P(NodeByNodeTest, RepeatingWhileItAsksRecoversEverything) {
  constexpr int kMostVisits = 30;
  const Tree seen = leave_a_dead_job();
  const auto visit = [&](int number) {
    const int node = GetParam()[number % job().nodes()] - '0';
    return run(recover_command(job(), {node}, {"--state", job().state()}));
  };
  Outcome outcome = visit(0);
  EXPECT_TRUE(failed_naming(outcome, {node_name(GetParam().back() - '0')}));
  for (int number = 1; outcome.status == 1 && number < kMostVisits; ++number) {
    outcome = visit(number);
  }
  EXPECT_TRUE(succeeded(outcome));
  EXPECT_TRUE(global_is(seen));
  EXPECT_FALSE(present(job().directory_on_global()));
}

INSTANTIATE_TEST_SUITE_P(Order, NodeByNodeTest, ::testing::Values("012", "210", "102"),
                         [](const auto& test) { return test.param; });

// Node 1's stage is destroyed, with a shard of the second checkpoint in it.
class RecoverLossTest : public FaultTest {
 protected:
  static constexpr off_t kPart = 10'000;

  void SetUp() override {
    start({.nodes = 2, .paused = true});
    for (const char* name : {"shard", "shared", "latest"}) write_file(on(1) / name, "first");
    job().drain();
    write_file(on(0) / "before", "whole");
    write_file(on(1) / "shard", pattern(1, kPart));
    {
      const File ours = File::create(on(0) / "shared");
      const File theirs(on(1) / "shared", O_WRONLY);
      ours.write_at(0, pattern(2, kPart));
      theirs.write_at(kPart, pattern(3, kPart));
      ours.write_at(2 * kPart, pattern(4, kPart));
    }
    write_file(on(0) / "latest", "second");
    job().kill();
    job().destroy_node(1);
  }

  static void expect_losses_named(const Outcome& outcome) {
    EXPECT_TRUE(exited_with(outcome, 1));
    EXPECT_TRUE(contains(outcome.out, lost_line("shard", 0, kPart, 1)));
    EXPECT_TRUE(contains(outcome.out, lost_line("shared", kPart, kPart, 1)));
    EXPECT_EQ(std::ranges::count(outcome.out, '\n'), 2) << outcome.out;
  }

  static std::string what_is_left_of_shared() {
    return pattern(2, kPart) + zeros(kPart) + pattern(4, kPart);
  }
};

TEST_F(RecoverLossTest, TheLossIsNamedAndThePreviousCheckpointIsStillThere) {
  for (int attempt = 0; attempt < 2; ++attempt) {
    expect_losses_named(recover());
    EXPECT_EQ(list_user_files(global()), (Names{"before", "latest", "shard", "shared"}));
    EXPECT_TRUE(holds(global() / "before", "whole"));
    for (const char* name : {"shard", "shared", "latest"}) {
      EXPECT_TRUE(holds(global() / name, "first"));
    }
  }
}

TEST_F(RecoverLossTest, SkipLostGoesOnButNeverPassesOffAnIncompleteFile) {
  expect_losses_named(recover());
  expect_losses_named(recover({"--skip-lost"}));
  EXPECT_TRUE(holds(global() / "shard", "first"));
  EXPECT_TRUE(holds(global() / "shared", "first"));
  EXPECT_TRUE(holds(global() / other_name("shared"), what_is_left_of_shared()));
  EXPECT_TRUE(holds(global() / "latest", "second"));
  job().expect_no_files_left();
}

TEST_F(RecoverLossTest, ADryRunNamesTheSameLossesAndChangesNothing) {
  const Tree stored = everything_stored();
  expect_losses_named(recover({"--dry-run"}));
  expect_losses_named(recover({"--dry-run", "--skip-lost"}));
  EXPECT_TRUE(same_tree(everything_stored(), stored));
}

TEST_F(RecoverLossTest, ToSavesWhatIsWholeAndNamesTheRest) {
  const Path rescue = sandbox().make_directory("rescue");
  expect_losses_named(recover({"--to", rescue}));
  EXPECT_TRUE(holds(rescue / "before", "whole"));
  EXPECT_FALSE(present(rescue / "shared"));
}

TEST_F(RecoverTest, SkipLostKeepsTheFileThatAnIncompleteOneWasRenamedOver) {
  write_file(global() / "model", "previous");
  start({.nodes = 2, .paused = true});
  write_file(on(1) / "model.tmp", "lost");
  fs::rename(on(1) / "model.tmp", on(1) / "model");
  job().kill();
  job().destroy_node(1);
  EXPECT_EQ(recover({"--skip-lost"}).out, lost_line("model", 0, 4, 1));
  EXPECT_TRUE(holds(global() / "model", "previous"));
  EXPECT_FALSE(present(global() / "model.tmp"));
}

TEST_F(RecoverTest, ALostStageThatHadDrainedCostsNothing) {
  start({.nodes = 2, .paused = true});
  write_file(on(1) / "drained", "one");
  job().drain();
  write_file(on(0) / "staged", "two");
  job().kill();
  job().destroy_node(1);
  const Outcome outcome = recover();
  EXPECT_TRUE(succeeded(outcome));
  EXPECT_TRUE(holds(global() / "staged", "two"));
}

TEST_F(RecoverTest, AFileNameCannotForgeALineOfTheReport) {
  start({.nodes = 2, .paused = true});
  write_file(on(1) / "a\"\nlost: \033[2J", "data");
  job().kill();
  job().destroy_node(1);
  const Outcome outcome = recover();
  EXPECT_TRUE(exited_with(outcome, 1));
  EXPECT_EQ(std::ranges::count(outcome.out, '\n'), 1) << outcome.out;
  EXPECT_FALSE(contains(outcome.out + outcome.err, "\033"));
}

}  // namespace
}  // namespace warren::testing

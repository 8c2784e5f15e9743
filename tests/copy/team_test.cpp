// One copy shared by the tasks of a launch. In the guest each task has an NFS client of its own.

#include <csignal>

#include "copy_test.h"

namespace warren::testing {
namespace {

class TeamTest : public CopyTest {
 protected:
  // Returns the summary.
  static Json finish(std::list<Process> tasks) {
    std::string out;
    for (Process& process : tasks) {
      const Outcome outcome = process.wait();
      EXPECT_TRUE(succeeded(outcome));
      out += outcome.out;
    }
    return Json::parse(out);
  }

  // Only NFS 4.2 has xattrs, and only NFS 3 has POSIX ACLs.
  static TreeShape shape() {
    const char* version = std::getenv("NFS_VERSION");
    if (version == nullptr) return {};
    const bool is_three = std::string_view(version) == "3";
    return {.entries = 80, .xattrs = !is_three, .acls = is_three};
  }

  void make_slow_source() const {
    for (int i = 0; i < 40; ++i) write_file(at("src") / std::to_string(i), pattern(i, 100 * kKiB));
    for (int i = 0; i < 8; ++i) {
      const Path directory = at("src") / ("d" + std::to_string(i));
      fs::create_directory(directory);
      write_file(directory / "f", pattern(i, 300 * kKiB));
    }
    write_file(at("src/large"), pattern(99, 32 * kMiB + 5));
  }
};

TEST_F(TeamTest, FourTasksMirrorARandomTreeAsItChanges) {
  const char* const rounds = std::getenv("WARREN_COPY_ROUNDS");
  for (uint64_t round = 0; round < (rounds == nullptr ? 2 : std::stoul(rounds)); ++round) {
    grow_random_tree(at("src"), 70 + round, shape());
    write_file(at("src/large"), pattern(round, 9 * kMiB + 1));
    const Json summary = finish(start_tasks(4, {"sync", "--json", "--delete", "src", "dst"}));
    ASSERT_TRUE(mirrors()) << "round " << round;
    EXPECT_EQ(list(global()), (Names{"dst", "src"}));
    ASSERT_EQ(summary["workers"].size(), 4);
    for (const Json& worker : summary["workers"]) EXPECT_GT(worker["bytes"], 0);
  }
}

// Each old file and directory lives on under another name, so only its parent shows the change.
TEST_F(TeamTest, FourTasksSeeWhatWasReplacedBehindTheirCaches) {
  script(R"(mkdir old; for i in 1 2 3 4; do
    mkdir -p src/files$i src/trees$i/sub; echo 1 >src/files$i/f; echo 1 >src/trees$i/sub/f
  done; cp -a src dst)");
  const auto sync_after = [this](const std::string& change) {
    for (int host = 0; host < 4; ++host) shell(sandbox().global_on(host), "ls -lR src dst");
    script(change);
    finish(start_tasks(4, {"sync", "--json", "src", "dst"}));
    EXPECT_TRUE(mirrors()) << change;
  };
  sync_after(R"(for i in 1 2 3 4; do
    mv src/files$i/f old/f$i; echo 22 >src/files$i/f; echo 22 >src/files$i/new
    mv src/trees$i/sub old/sub$i; mkdir src/trees$i/sub; echo 22 >src/trees$i/sub/f
  done)");
  sync_after("mv src dst old; mkdir src dst; echo 333 >src/f");
}

TEST_F(TeamTest, ASlowTaskGetsLess) {
  write_file(at("src/large"), pattern(1, 64 * kMiB));
  std::list<Process> tasks;
  tasks.emplace_back(task(0, 2, {"cp", "--json", "src", "dst"}));
  tasks.emplace_back(task(1, 2, {"cp", "--rate", "8M", "src", "dst"}));
  const Json workers = finish(std::move(tasks))["workers"];
  EXPECT_GT(workers[0]["bytes"], workers[1]["bytes"]);
  EXPECT_TRUE(holds(at("dst/large"), pattern(1, 64 * kMiB)));
}

// One is dead for good. The other wakes once its share has gone to the leader.
TEST_F(TeamTest, TheSharesOfLostTasksAreRedone) {
  make_slow_source();
  Process leader(task(0, 3, {"sync", "--json", "--rate", "8M", "src", "dst"}));
  Process dead(task(1, 3, {"sync", "--rate", "1M", "src", "dst"}));
  Process frozen(task(2, 3, {"sync", "--rate", "1M", "src", "dst"}));
  await("copying", [&] { return !finished_files("dst").empty(); });
  dead.stop(SIGKILL);
  frozen.signal(SIGSTOP);
  const Seconds limit = patience() + Seconds(30);
  await(
      "the loss", [&] { return leader.err().find("task 2 on") != std::string::npos; }, limit);
  frozen.signal(SIGCONT);
  EXPECT_TRUE(exited_with(frozen.wait(limit), 1));
  const Outcome outcome = leader.wait(limit);
  ASSERT_TRUE(succeeded(outcome));
  EXPECT_EQ(Json::parse(outcome.out)["workers"][1]["lost"], true);
  EXPECT_TRUE(mirrors());
}

TEST_F(TeamTest, AnotherTeamResumesWhenAllAreKilled) {
  make_slow_source();
  {
    const auto tasks = start_tasks(2, {"cp", "-p", "--rate", "2M", "src", "dst"});
    await("copying", [&] { return finished_files("dst").size() >= 5; });
  }
  finish(start_tasks(3, {"cp", "-p", "--json", "src", "dst"}));
  EXPECT_TRUE(mirrors());
}

TEST_F(TeamTest, AnErrorFailsEveryTask) {
  script("echo 1 >src/f; mkdir -p dst/f");
  for (Process& process : start_tasks(3, {"cp", "src/", "dst"}))
    EXPECT_TRUE(exited_with(process.wait(), 1));
}

// As when the source is a local disk of each host.
TEST_F(TeamTest, TasksThatSeeDifferentSourcesAreRefused) {
  script("mkdir -p dst a/src b/src; echo a >a/src/f; echo b >b/src/f");
  std::list<Process> tasks;
  for (const char* host : {"a", "b"}) {
    Command launched = task(static_cast<int>(tasks.size()), 2, {"cp", "src", at("dst")});
    launched.directory = at(host);
    tasks.emplace_back(launched);
  }
  for (Process& process : tasks) {
    EXPECT_TRUE(exited_with(process.wait(), 1));
  }
  EXPECT_TRUE(contains(tasks.front().err(), "--alone"));
  EXPECT_EQ(list(at("dst")), Names{});
}

TEST_F(TeamTest, SoAreThoseWhoseOwnDisksUseTheSameInodeNumbers) {
  if (geteuid() != 0) GTEST_SKIP() << "mounting a tmpfs needs root";
  script("mkdir dst");
  std::list<Process> tasks;
  for (int rank = 0; rank < 2; ++rank) {
    Command launched = task(rank, 2, {"cp", "src", "dst"});
    launched.arguments =
        Arguments{"unshare", "-m", "sh", "-c", R"(mount -t tmpfs none src && exec "$@")", "sh"} +
        launched.arguments;
    tasks.emplace_back(launched);
  }
  for (Process& process : tasks) {
    EXPECT_TRUE(exited_with(process.wait(), 1));
  }
  EXPECT_TRUE(contains(tasks.front().err(), "--alone"));
}

TEST_F(TeamTest, AloneWaitsForNobody) {
  script("echo 1 >src/f");
  must_run(task(3, 4, {"sync", "--alone", "src", "dst"}));
  EXPECT_TRUE(mirrors());
}

}  // namespace
}  // namespace warren::testing

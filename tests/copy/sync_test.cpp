// `warren sync`: mirrors, reruns and deletion.

#include <csignal>

#include "copy_test.h"

namespace warren::testing {
namespace {

using SyncTest = CopyTest;

class RandomTreeTest : public CopyTest, public ::testing::WithParamInterface<uint64_t> {};
INSTANTIATE_TEST_SUITE_P(Seeds, RandomTreeTest, ::testing::Range<uint64_t>(1, 4));

TEST_P(RandomTreeTest, MirrorsAsTheSourceChanges) {
  for (uint64_t round = 0; round < 3; ++round) {
    grow_random_tree(at("src"), GetParam() * 10 + round);
    copy(Arguments{"sync", "--delete", "src", "dst"} +
         (GetParam() % 2 == 0 ? Arguments{"-c", "--verify"} : Arguments{}));
    ASSERT_TRUE(mirrors()) << "round " << round;
    EXPECT_LT(disk_use(at("dst")), disk_use(at("src")) + kMiB) << "holes were filled";
    const Json again = copy({"sync", "--delete", "src", "dst"});
    for (const char* count : {"copied", "linked", "updated", "deleted"})
      EXPECT_EQ(again[count], 0) << count;
  }
}

TEST_P(RandomTreeTest, MirrorsAfterAKillAndARerun) {
  grow_random_tree(at("src"), GetParam());
  write_file(at("src/large"), pattern(1, 24 * kMiB));
  Process first(command({"sync", "--rate", "16M", "src", "dst"}));
  await("some files", [&] { return finished_files("dst").size() >= GetParam() * 10; });
  ASSERT_TRUE(exited_with(first.stop(SIGKILL), kSignalled + SIGKILL));
  const auto finished = finished_files("dst");
  for (const auto& [path, number] : finished) {
    EXPECT_TRUE(holds(at("dst") / path, read_file(at("src") / path)))
        << "it has its name, but is not whole";
  }
  copy({"sync", "src", "dst"});
  EXPECT_TRUE(mirrors());
  for (const auto& [path, number] : finished) EXPECT_EQ(inode("dst" / path), number) << path;
}

// The rate holds the directory's one task back, after the walk has found it missing.
// A mount is no local filesystem, but keeps nanoseconds all the same.
TEST_F(SyncTest, ARoundTimeIsNotTakenForACoarseServer) {
  start({.nodes = 1});
  for (const auto& [text, nanoseconds] : {std::pair{"old", 0}, {"new", 500'000'000}}) {
    write_file(at("src/f"), text);
    set_mtime(at("src/f"), {1'700'000'000, nanoseconds});
    copy({"sync", "src", on(0) / "dst"});
    EXPECT_TRUE(holds(on(0) / "dst/f", text));
  }
}

TEST_F(SyncTest, ANewDirectoryMayBeMadeBySomeoneElseMeanwhile) {
  script("mkdir src/d; : >src/first");
  write_file(at("src/d/f"), pattern(1, kMiB));
  Process sync(command({"sync", "--rate", "1M", "src", "dst"}));
  await("the first file", [&] { return present(at("dst/first")); });
  script("mkdir -p dst/d; echo theirs >dst/d/theirs");
  ASSERT_TRUE(succeeded(sync.wait()));
  EXPECT_EQ(list(at("dst")), (Names{"d", "first"}));
  EXPECT_EQ(list(at("dst/d")), (Names{"f", "theirs"}));
  EXPECT_TRUE(holds(at("dst/d/f"), pattern(1, kMiB)));
}

// A large file's draft lasts long enough to be caught, and has the name that a directory's would.
TEST_F(SyncTest, RemovesTheDraftOfADirectoryAfterAKill) {
  write_file(at("src/d"), pattern(1, 8 * kMiB));
  fs::create_directory(at("dst"));
  Process first(command({"sync", "--rate", "1K", "src", "dst"}));
  await("the draft", [&] { return !list(at("dst")).empty(); });
  first.stop(SIGKILL);
  script("for d in src/d dst/.warren-*; do rm $d; mkdir $d; echo $d >$d/f; done");
  copy({"sync", "src", "dst"});
  EXPECT_TRUE(mirrors());
}

TEST_F(SyncTest, ALargeFileThatShrinksInMidCopyIsAnError) {
  write_file(at("src/large"), pattern(1, 8 * kMiB));
  fs::create_directory(at("dst"));
  Process sync(command({"sync", "--rate", "4M", "--progress", "0", "src", "dst"}));
  await("the first bytes", [&] {
    const Names drafts = list(at("dst"));
    return !drafts.empty() && read_file(at("dst") / *drafts.begin()).starts_with(pattern(1, kKiB));
  });
  fs::resize_file(at("src/large"), 0);
  const Outcome outcome = sync.wait();
  EXPECT_TRUE(exited_with(outcome, 1));
  EXPECT_TRUE(contains(outcome.err, "changed while it was read"));
  EXPECT_EQ(list(at("dst")), Names{});
}

// Data is often moved to the archive, and linked back.
TEST_F(SyncTest, NeverDeletesWhatAFollowedLinkLeadsTo) {
  script("mkdir -p dst/old src/d; echo data >dst/old/f");
  for (const std::string link :
       {"ln -s ../dst/old src/l", "rm src/l; ln -s ../../dst/old/f src/d/l"}) {
    script(link);
    const Outcome outcome = warren({"sync", "-L", "--delete", "src", "dst"});
    EXPECT_TRUE(exited_with(outcome, 1));
    EXPECT_TRUE(contains(outcome.err, "leads into the destination"));
    EXPECT_TRUE(holds(at("dst/old/f"), "data\n"));
  }
}

TEST_F(SyncTest, CopiesAndDeletesPathsLongerThanPathMax) {
  const std::string descend = "for i in $(seq 30); do mkdir -p $name; cd -P $name; done; ";
  const std::string name = "name=" + std::string(200, 'n') + "; ";
  const auto bash = [&](const std::string& text) {
    return must_run({{"bash", "-ec", name + text}, global()});
  };
  bash("cd src; " + descend + "echo deep >f; ln f g");
  copy({"sync", "src", "dst"});
  EXPECT_EQ(bash("cd dst; " + descend + "cat f; stat -c %h g"), "deep\n2\n");
  script("rm -r src/*");
  EXPECT_EQ(copy({"sync", "--delete", "src", "dst"})["deleted"], 32);
  EXPECT_EQ(list(at("dst")), Names{});
}

TEST_F(SyncTest, IgnoresSlashesAndKeepsExtrasUnlessTold) {
  script("echo f >src/f; ln -s src link; mkdir dst; echo extra >dst/extra");
  for (const char* source : {"src", "src/", "link"}) {
    copy({"sync", source, "dst/"});
    EXPECT_EQ(list(at("dst")), (Names{"extra", "f"})) << source;
  }
  copy({"sync", "-D", "src", "dst"});
  EXPECT_TRUE(mirrors());
}

TEST_F(SyncTest, ReplacesEntriesOfTheWrongKindWithoutFollowingThem) {
  script(
      "mkdir -p src/d dst/f/deep outside; echo 1 >src/d/x; echo 2 >src/f; ln -s ../outside dst/d; "
      "echo 3 >dst/f/deep/x");
  copy({"sync", "src", "dst"});
  EXPECT_TRUE(mirrors());
  EXPECT_EQ(list(at("outside")), Names{});
}

TEST_F(SyncTest, ContentsFindsWhatSizeAndTimeHide) {
  for (const char* name : {"large", "sound"}) write_file(at("src") / name, pattern(1, 9 * kMiB));
  write_file(at("src/small"), "small");
  copy({"sync", "src", "dst"});
  patch_file(at("dst/large"), 9 * kMiB - 1, zeros(1));
  script("printf SMALL >dst/small; touch -r src/small dst/small; touch -r src/large dst/large");
  EXPECT_EQ(copy({"sync", "src", "dst"})["copied"], 0);
  set_mtime(at("src/sound"), kLongAgo);
  const Json summary = copy({"sync", "--contents", "src", "dst"});
  EXPECT_EQ(summary["copied"], 2);
  EXPECT_EQ(summary["updated"], 1);
  EXPECT_TRUE(mirrors());
}

TEST_F(SyncTest, DryRunListsTheChangesAndMakesNone) {
  script("echo 1 >src/mode; echo 1 >src/same");
  copy({"sync", "src", "dst"});
  script("chmod 600 src/mode; mkdir -p src/a/b dst/old; echo 1 >src/a/b/new; echo 1 >dst/old/f");
  const Tree before = snapshot(global());
  const std::string out = must_run(command({"sync", "--dryrun", "--delete", "src", "dst"}));
  for (const char* line : {"mkdir \"dst/a/b\"", "copy \"dst/a/b/new\"", "update \"dst/mode\"",
                           "delete \"dst/old/f\"", "delete \"dst/old\""}) {
    EXPECT_TRUE(contains(out, line));
  }
  EXPECT_EQ(out.find("same"), std::string::npos);
  EXPECT_EQ(copy({"sync", "--dryrun", "src", "new"})["copied"], 3);
  EXPECT_TRUE(same_tree(snapshot(global()), before));
}

TEST_F(SyncTest, LinkDestSharesWhatIsUnchangedAndIsNeverAltered) {
  script("echo 1 >src/same; echo 1 >src/data; echo 1 >src/mode");
  copy({"sync", "src", "monday"});
  script("echo 22 >src/data");
  copy({"sync", "--link-dest", "monday", "src", "dst"});
  EXPECT_NE(inode("dst/data"), inode("monday/data"));
  EXPECT_EQ(inode("dst/mode"), inode("monday/mode"));
  script("chmod 600 src/mode");
  copy({"sync", "--link-dest", "monday", "src", "dst"});
  EXPECT_TRUE(mirrors());
  EXPECT_EQ(inode("dst/same"), inode("monday/same"));
  EXPECT_EQ(permissions_of(at("monday/mode")), 0644);
}

TEST_F(SyncTest, FollowsHardLinksAsTheyAreMadeAndBroken) {
  script("echo 1 >src/m; ln src/m src/parted; ln src/m outside");
  copy({"sync", "src", "dst"});
  script("ln src/m src/a; ln src/m src/z");
  EXPECT_EQ(copy({"sync", "src", "dst"})["copied"], 0);
  script("cp -p src/m new; mv new src/parted");
  copy({"sync", "src", "dst"});
  EXPECT_TRUE(mirrors());
  EXPECT_NE(inode("dst/parted"), inode("dst/m"));
}

TEST_F(SyncTest, AnOrdinaryUserUpdatesReadOnlyDirectories) {
  REQUIRE_ROOT("to become another user");
  script(
      "mkdir -p src/d src/gone/e; echo 1 >src/d/f; chown -R nobody:nogroup src; chmod -R a-w src");
  ASSERT_TRUE(succeeded(as_nobody({"sync", "src", "dst"})));
  script("echo 22 >src/d/f; cp -p src/d/f src/new; rm -r src/gone");
  EXPECT_TRUE(succeeded(as_nobody({"sync", "--delete", "src", "dst"})));
  EXPECT_TRUE(mirrors());
}

TEST_F(SyncTest, DefaultAclsOfTheDestinationDoNotLeakIn) {
  script("mkdir -p src/d shared; echo 1 >src/d/f; mkfifo src/pipe");
  set_default_acl(at("shared"), "u::rwx,u:5:rwx,g::r,m::rwx,o::-");
  copy({"sync", "src", "shared/dst"});
  EXPECT_TRUE(mirrors("src", "shared/dst"));
}

TEST_F(SyncTest, ReportsProgressInLinesOrAsABar) {
  write_file(at("src/large"), pattern(1, 12 * kMiB));
  EXPECT_TRUE(
      contains(warren({"sync", "--rate", "8M", "--progress", "1", "src", "dst"}).err, "MiB/s; "));
  const std::string line = warren_command({}).arguments[0] + " sync --rate 16M src two";
  const std::string screen = must_run({{"script", "-qec", line, "/dev/null"}, global()});
  EXPECT_TRUE(contains(screen, "copying ["));
  EXPECT_TRUE(contains(screen, "to go"));
}

}  // namespace
}  // namespace warren::testing

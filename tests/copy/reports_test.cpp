// What users of dcp and dsync have reported, by its number at github.com/hpc/mpifileutils/issues.

#include <csignal>

#include "copy_test.h"

namespace warren::testing {
namespace {

class ReportTest : public CopyTest {
 protected:
  ReportTest() { script("mkdir src/d; echo f >src/f; echo g >src/d/g"); }
};

TEST_F(ReportTest, No587NothingIsDeletedAfterAnErrorInTheWalk) {
  REQUIRE_ROOT("to become another user");
  ASSERT_TRUE(succeeded(as_nobody({"sync", "src", "dst"})));
  script("rm src/f");
  for (const char* mode :
       {"700", "744"}) {  // It cannot be listed, or its entries cannot be examined.
    script(std::string("chmod ") + mode + " src/d");
    const Outcome outcome = as_nobody({"sync", "--delete", "src", "dst"});
    EXPECT_TRUE(exited_with(outcome, 1));
    EXPECT_TRUE(contains(outcome.err, "deleted nothing"));
    EXPECT_TRUE(present(at("dst/d/g")));
    EXPECT_TRUE(present(at("dst/f")));
  }
}

TEST_F(ReportTest, No668AMissingParentFails) {
  for (const char* verb : {"cp", "sync"})
    expect_refusal({verb, "src", "no/dst"}, "\"no\" does not exist");
}

TEST_F(ReportTest, No665AFileGoesInsideALinkedDirectory) {
  script("mkdir real; ln -s real link");
  for (const char* destination : {"link/", "link"}) {
    copy({"sync", "src/f", destination});
    EXPECT_EQ(fs::read_symlink(at("link")), "real");
    EXPECT_TRUE(fs::remove(at("real/f")));
  }
}

TEST_F(ReportTest, No412AChangedSymlinkIsReplaced) {
  for (const Arguments& verb : {Arguments{"sync"}, Arguments{"cp", "-p"}}) {
    for (const char* target : {"f", "d"}) {
      script(std::string("mkdir -p dst; ln -sfn ") + target + " src/link");
      set_mtime(at("src/link"), kLongAgo);
      copy(verb + Arguments{"src/", "dst"});
      EXPECT_EQ(fs::read_symlink(at("dst/link")), target);
    }
  }
}

TEST_F(ReportTest, No417HardLinksAreKept) {
  script("ln src/f src/d/twin");
  copy({"sync", "src", "dst"});
  copy({"cp", "--hard-links", "src", "two"});
  for (const Path tree : {"dst", "two"}) EXPECT_EQ(inode(tree / "f"), inode(tree / "d/twin"));
}

// `dst` exists the second time, and a plain copy has no times to go by.
TEST_F(ReportTest, No422ARestartedCopySkipsWhatIsFinished) {
  write_file(at("src/large"), pattern(1, 16 * kMiB));
  Process first(command({"cp", "--rate", "4M", "src", "dst"}));
  await("the small files", [&] { return finished_files("dst").size() == 2; });
  ASSERT_TRUE(exited_with(first.stop(SIGKILL), kSignalled + SIGKILL));
  const ino_t finished = inode("dst/d/g");
  script("echo changed >src/f");
  const Json summary = copy({"cp", "src", "dst"});
  EXPECT_EQ(summary["copied"], 2);
  EXPECT_EQ(summary["unchanged"], 1);
  EXPECT_EQ(inode("dst/d/g"), finished);
  EXPECT_TRUE(same_tree(snapshot(at("dst"), Times::kSetOnPurpose),
                        snapshot(at("src"), Times::kSetOnPurpose)));
  EXPECT_EQ(list(global()), (Names{"dst", "src"}));
}

TEST_F(ReportTest, No560TimesAreKept) {
  write_file(at("src/large"), pattern(1, 9 * kMiB + 7));
  for (const char* path : {"src/large", "src/f", "src/d", "src"}) set_mtime(at(path), kLongAgo);
  copy({"sync", "src", "dst"});
  copy({"cp", "-p", "src", "two"});
  EXPECT_TRUE(mirrors());
  EXPECT_TRUE(mirrors("src", "two"));
}

TEST_F(ReportTest, No550AnotherUsersReadableFilesAreCopied) {
  REQUIRE_ROOT("to become another user");
  script("chmod 4755 src/f");
  EXPECT_TRUE(succeeded(as_nobody({"cp", "-p", "--open-noatime", "src", "two"})));
  EXPECT_TRUE(succeeded(as_nobody({"sync", "src", "dst"})));
  EXPECT_TRUE(holds(at("dst/d/g"), "g\n"));
  EXPECT_EQ(permissions_of(at("dst/f")), 0755);
  EXPECT_EQ(Json::parse(as_nobody({"sync", "--json", "src", "dst"}).out)["unchanged"], 2);
}

TEST_F(ReportTest, No671AParentThatIsAFileFailsAtOnce) {
  script("echo 1 >file");
  for (const char* verb : {"cp", "sync"})
    expect_refusal({verb, "src", "file/dst"}, "Not a directory");
}

}  // namespace
}  // namespace warren::testing

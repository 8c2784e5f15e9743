// `warren cp`: where things land, what is kept, and what is refused.

#include <endian.h>
#include <sys/resource.h>
#include <sys/xattr.h>

#include <csignal>

#include "copy_test.h"

namespace warren::testing {
namespace {

class CpTest : public CopyTest {
 protected:
  CpTest() { script("mkdir src/sub into; echo f >src/f; echo g >src/sub/g"); }
};

TEST_F(CpTest, PlacesThingsAsDcpDoes) {
  script("ln -s into link; echo old >old; echo old >behind; ln -s behind pointer");
  const std::vector<std::pair<Arguments, Path>> rules{{{"src", "into"}, "into/src/f"},
                                                      {{"src/", "into"}, "into/f"},
                                                      {{"src", "link"}, "into/src/f"},
                                                      {{"src/.", "into"}, "into/f"},
                                                      {{"src", "new"}, "new/f"},
                                                      {{"src", "newer/"}, "newer/f"},
                                                      {{"src/f", "into"}, "into/f"},
                                                      {{"src/f", "name"}, "name"},
                                                      {{"src/f", "old"}, "old"},
                                                      {{"src/f", "pointer"}, "behind"},
                                                      {{"src/f", "src/sub", "into"}, "into/f"}};
  for (const auto& [paths, result] : rules) {
    script("rm -rf into/*");
    copy(Arguments{"cp"} + paths);
    EXPECT_TRUE(holds(at(result), "f\n")) << paths[0] << " to " << paths.back();
  }
  EXPECT_EQ(list(at("into")), (Names{"f", "sub"}));
  EXPECT_EQ(list(global()),
            (Names{"behind", "into", "link", "name", "new", "newer", "old", "pointer", "src"}));
}

TEST_F(CpTest, RefusesBeforeAnythingIsWritten) {
  script(
      "mkdir other; echo 2 >other/f; ln -s src alias; ln -s nowhere broken; ln src/f twin; mkdir "
      "-p src/src");
  expect_refusal({"cp", "src/f", "other/f", "into"}, "would both write \"into/f\"");
  expect_refusal({"cp", "src/", "other/", "into"}, "would both write \"into/f\"");
  expect_refusal({"cp", "src", "src/sub"}, "into itself");
  expect_refusal({"cp", "src", "alias/new"}, "into itself");
  expect_refusal({"cp", "src", "."}, "same file");
  expect_refusal({"cp", "src/f", "twin"}, "same file");
  expect_refusal({"cp", "src/", "."}, "lies inside it");
  expect_refusal({"cp", "src/src", "src/sub/g", "."}, "would change the source");
  expect_refusal({"sync", "--delete", "src/sub", "src"}, "lies inside it");
  expect_refusal({"cp", "src/f", "absent", "into"}, "\"absent\" does not exist");
  expect_refusal({"cp", "src/f", "src/sub", "new"}, "not a directory");
  expect_refusal({"cp", "src", "twin"}, "another kind of file");
  expect_refusal({"cp", "src/f", "broken"}, "broken symbolic link");
}

TEST_F(CpTest, MistakesOnTheCommandLineAreNamed) {
  for (const Arguments& arguments : std::vector<Arguments>{{"cp", "src"},
                                                           {"sync", "src", "a", "b"},
                                                           {"cp", "-k", "big", "src", "a"},
                                                           {"cp", "-X", "some", "src", "a"},
                                                           {"cp", "-L", "-P", "src", "a"},
                                                           {"cp", "--delete", "src", "a"},
                                                           {"sync", "--rate", "0", "src", "a"}}) {
    const Outcome outcome = warren(arguments);
    EXPECT_TRUE(exited_with(outcome, 2)) << arguments[1];
    EXPECT_TRUE(contains(outcome.err, "--help"));
  }
  EXPECT_FALSE(present(at("a")));
}

TEST_F(CpTest, TakesTheFlagsOfDcpAndDsync) {
  write_file(at("src/large"), pattern(1, 5 * kMiB + 1));
  copy({"cp", "-b", "64KB", "-k", "1mb", "-X", "libattr", "-P", "-p", "-s", "--open-noatime", "-S",
        "--progress", "1", "-v", "-q", "--verify", "src", "dst"});
  EXPECT_TRUE(mirrors());
  copy({"sync", "-b", "1000", "--bufsize", "8MB", "--chunksize", "1GB", "-X", "ALL", "-c", "-D",
        "-s", "src", "two"});
  EXPECT_TRUE(mirrors("src", "two"));
}

TEST_F(CpTest, NamesOnTheCommandLineStayText) {
  script("echo 1 >'[a,b]'; echo 2 >./-n; echo 3 >status; echo 4 >$(printf 'e\\033')");
  const Outcome outcome = warren({"cp", "-v", "[a,b]", "status", "e\033", "--", "-n", "into"});
  EXPECT_EQ(list(at("into")), (Names{"-n", "[a,b]", "e\033", "status"})) << outcome.err;
  EXPECT_TRUE(contains(outcome.out, R"(copy "into/e\x1b")"));
}

TEST_F(CpTest, KeepsModesAlwaysAndTheRestWhenAsked) {
  REQUIRE_ROOT("to give files away");
  script("chown 12:34 src/f; chmod 6777 src/f; ln src/f src/twin; ln -s f src/link");
  checked(setxattr(at("src/f").c_str(), "user.a", "1", 1, 0), "setxattr");
  set_mtime(at("src/f"), kLongAgo);
  copy({"cp", "src", "plain"});
  EXPECT_EQ(permissions_of(at("plain/f")), 0777) << "set-id bits must not pass to another owner";
  EXPECT_EQ(status_of(at("plain/f")).st_uid, 0);
  EXPECT_GT(status_of(at("plain/f")).st_mtim.tv_sec, kLongAgo.tv_sec);
  EXPECT_EQ(xattrs_of(at("plain/f")), xattrs_of(at("src/f")));
  EXPECT_NE(inode("plain/f"), inode("plain/twin"));
  EXPECT_EQ(fs::read_symlink(at("plain/link")), "f");
  copy({"cp", "-X", "none", "src", "bare"});
  EXPECT_TRUE(xattrs_of(at("bare/f")).empty());
  copy({"cp", "-a", "src", "dst"});
  EXPECT_TRUE(mirrors());
  fs::create_directory(at("filled"));
  copy({"cp", "-a", "src/", "filled"});
  EXPECT_TRUE(mirrors("src", "filled"));
}

TEST_F(CpTest, OverwritesAFileOfTheSameSizeAndTime) {
  copy({"cp", "-p", "src/", "into"});
  script("echo x >into/f; touch -r src/f into/f");
  copy({"cp", "-p", "src/", "into"});
  EXPECT_TRUE(holds(at("into/f"), "f\n"));
}

TEST_F(CpTest, NeverReplacesADirectoryOrWritesThroughALink) {
  script("mkdir -p into/f/precious outside; ln -s ../outside into/sub");
  const Outcome outcome = warren({"cp", "--json", "src/", "into"});
  EXPECT_TRUE(exited_with(outcome, 1));
  EXPECT_EQ(Json::parse(outcome.out)["errors"], 2);
  EXPECT_TRUE(present(at("into/f/precious")));
  EXPECT_EQ(list(at("outside")), Names{});
}

// Inputs are linked into a work directory, which is then copied back.
TEST_F(CpTest, ALinkNeverReplacesWhatItLeadsTo) {
  script(
      "mkdir -p work home/tree/deep; printf a >home/file; printf b >home/tree/deep/f; ln -s file "
      "home/alias;"
      "ln -s $PWD/home/file $PWD/home/alias work; ln -s ../home/tree/deep work/tree; printf c "
      ">work/result");
  for (const char* verb : {"cp", "sync"}) {
    const Outcome outcome = warren({verb, "--json", "work/", "home"});
    EXPECT_TRUE(exited_with(outcome, 1));
    EXPECT_EQ(Json::parse(outcome.out)["errors"], 3);
    EXPECT_TRUE(holds(at("home/alias"), "a"));
    EXPECT_TRUE(holds(at("home/tree/deep/f"), "b"));
    EXPECT_TRUE(holds(at("home/result"), "c"));
  }
}

TEST_F(CpTest, ALinkMayReplaceASnapshotsHardLinkToWhatItLeadsTo) {
  script("mkdir now; printf x >now/a; ln now/a now/b; cp -al now then; ln -sf a now/b");
  copy({"sync", "now", "then"});
  EXPECT_TRUE(mirrors("now", "then"));
}

TEST_F(CpTest, ADirectoryThatReplacedAFailedCopyIsNotTakenForIt) {
  script("mkdir run; printf new >run/summary; ln -s nowhere run/broken");
  EXPECT_TRUE(exited_with(warren({"cp", "-L", "run", "results"}), 1));
  script("rm -r run/broken results");
  // Birth times are as coarse as the kernel's tick.
  script("sleep 0.02; mkdir results; printf keep >results/summary");
  copy({"cp", "-L", "run", "results"});
  EXPECT_TRUE(holds(at("results/summary"), "keep"));
  EXPECT_TRUE(holds(at("results/run/summary"), "new"));
}

TEST_F(CpTest, FollowsLinksWhenAskedButNotRoundALoop) {
  script("ln -s f src/file; ln -s sub src/directory");
  copy({"cp", "-L", "src", "dst"});
  EXPECT_TRUE(S_ISREG(status_of(at("dst/file")).st_mode));
  EXPECT_TRUE(S_ISDIR(status_of(at("dst/directory")).st_mode));
  script("ln -s .. src/sub/up; ln -s ../loops src/out");
  const Outcome outcome = warren({"cp", "-L", "src", "loops"});
  EXPECT_TRUE(exited_with(outcome, 1));
  EXPECT_TRUE(contains(outcome.err, "leads back"));
  EXPECT_TRUE(contains(outcome.err, "leads into the destination"));
}

TEST_F(CpTest, KeepsHolesAndMakesMoreWhenAsked) {
  File::create(at("src/vast")).write_at(1024 * 1024 * kMiB, "end");
  File::create(at("src/gap")).write_at(kMiB, "end");
  write_file(at("src/zeros"), zeros(6 * kMiB) + "end");
  copy({"cp", "src", "dst"});
  copy({"cp", "-S", "src", "thin"});
  for (const char* path : {"dst/vast", "dst/gap", "thin/zeros"})
    EXPECT_LT(status_of(at(path)).st_blocks, 256) << path;
  EXPECT_GT(status_of(at("dst/zeros")).st_blocks * 512, 6 * kMiB);
  EXPECT_EQ(File(at("dst/vast"), O_RDONLY).read_at(1024 * 1024 * kMiB - 1, 9), zeros(1) + "end");
  EXPECT_TRUE(holds(at("thin/zeros"), zeros(6 * kMiB) + "end"));
}

TEST_F(CpTest, CopiesOnlyWhatAListNames) {
  const auto number = [](uint64_t value) {
    value = htobe64(value);
    return std::string(reinterpret_cast<const char*>(&value), sizeof value);
  };
  const auto row = [](std::string name, off_t numbers) {
    name.resize(256);
    return name + zeros(8 * numbers);
  };
  const std::string header =
      number(4) + number(1) + number(256) + number(0) + number(0) + number(2) + number(256);
  const std::string listed =
      header + row("root", 1) + row(at("src/sub/g"), 10) + row("/elsewhere", 10);
  write_file(at("list"), listed);
  copy({"cp", "--input", "list", at("src"), "into"});
  EXPECT_EQ(list(at("into/src")), Names{"sub"});
  EXPECT_TRUE(holds(at("into/src/sub/g"), "g\n"));
  for (const std::string& bad :
       {listed.substr(0, listed.size() - 1), std::string("src/f\n"), std::string()}) {
    write_file(at("list"), bad);
    expect_refusal({"cp", "-i", "list", "src", "new"}, "dwalk --output");
  }
}

TEST_F(CpTest, CopiesAsAnotherUser) {
  REQUIRE_ROOT("to become another user");
  script("chmod 777 into; chmod 755 .");
  for (const Path& directory : {scratch_root(), sandbox().root()})
    fs::permissions(directory, fs::perms(0755));
  copy({"cp", "--uid", "1234", "--gid", "567", "src", "into"});
  EXPECT_EQ(status_of(at("into/src/sub/g")).st_uid, 1234);
  EXPECT_EQ(status_of(at("into/src/sub/g")).st_gid, 567);
}

TEST_F(CpTest, AFileThatCannotBeWrittenWholeLeavesTheOldOne) {
  write_file(at("src/small"), pattern(1, 2 * kMiB));
  write_file(at("src/large"), pattern(2, 9 * kMiB));
  script("echo old >into/small; echo old >into/large");
  Command limited = command({"sync", "src", "into"});
  limited.prepare = [] {
    const rlimit limit{kMiB, kMiB};
    checked(setrlimit(RLIMIT_FSIZE, &limit), "setrlimit");
  };
  const Outcome outcome = run(limited);
  EXPECT_TRUE(exited_with(outcome, 1));
  EXPECT_TRUE(contains(outcome.err, "File too large"));
  EXPECT_EQ(list(at("into")), (Names{"f", "large", "small", "sub"}));
  for (const char* name : {"into/small", "into/large"}) EXPECT_TRUE(holds(at(name), "old\n"));
}

TEST_F(CpTest, ASourceThatChangesMidwayIsNotPublished) {
  write_file(at("large"), pattern(1, 8 * kMiB));
  Process copier(command({"cp", "--rate", "8M", "large", "into"}));
  await("the draft", [&] { return !list(at("into")).empty(); });
  copier.signal(SIGSTOP);
  ASSERT_FALSE(present(at("into/large")));
  append_file(at("large"), "more");
  copier.signal(SIGCONT);
  const Outcome outcome = copier.wait();
  EXPECT_TRUE(exited_with(outcome, 1));
  EXPECT_TRUE(contains(outcome.err, "changed while"));
  EXPECT_EQ(list(at("into")), Names{});
}

TEST_F(CpTest, VerifyCatchesWhatStorageSpoiled) {
  write_file(at("large"), pattern(1, 8 * kMiB));
  Process copier(command({"cp", "--verify", "--rate", "8M", "large", "into"}));
  Path draft;
  await("the first bytes", [&] {
    for (const std::string& name : list(at("into"))) draft = at("into") / name;
    return !draft.empty() && File(draft, O_RDONLY).read_at(0, 1) == pattern(1, 8).substr(0, 1);
  });
  patch_file(draft, 0, zeros(1));
  const Outcome outcome = copier.wait();
  EXPECT_TRUE(exited_with(outcome, 1));
  EXPECT_TRUE(contains(outcome.err, "read back differs"));
  EXPECT_EQ(list(at("into")), Names{});
}

// The drafts of one copy must not look like litter to the other.
TEST_F(CpTest, TwoCopiesShareADirectory) {
  write_file(at("large"), pattern(1, 8 * kMiB));
  Process slow(command({"cp", "--rate", "16M", "large", "into"}));
  await("the draft", [&] { return !list(at("into")).empty(); });
  slow.signal(SIGSTOP);
  copy({"cp", "src/", "into"});
  EXPECT_TRUE(succeeded(slow.stop(SIGCONT)));
  EXPECT_EQ(list(at("into")), (Names{"f", "large", "sub"}));
}

// syncfs does not reach a FUSE server, so only an fsync of each file gets it there.
TEST_F(CpTest, SuccessMeansDurableOnAFuseMount) {
  start({.nodes = 1});
  job().pause();
  copy({"cp", "src", on(0) / "dst"});
  EXPECT_TRUE(holds(at("dst/sub/g"), "g\n"));
}

}  // namespace
}  // namespace warren::testing

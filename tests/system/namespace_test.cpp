// Names: every node sees one tree, and changes to it are atomic across the job.

#include <fmt/core.h>

#include <algorithm>
#include <cstdio>

#include "support/fixtures.h"

namespace warren::testing {
namespace {

int rename_error(const Path& from, const Path& to, unsigned flags = 0) {
  return error_of(renameat2(AT_FDCWD, from.c_str(), AT_FDCWD, to.c_str(), flags));
}

class NamespaceTest : public FilesystemTest {
 protected:
  // Every node tries to take the same name; attempt() returns an errno.
  static void expect_one_winner(const std::function<int(int node, const Path& name)>& attempt) {
    for (int round = 0; round < 10; ++round) {
      std::vector<int> errors(kNodes);
      in_parallel(kNodes, [&](int node) { errors[node] = attempt(node, std::to_string(round)); });
      std::ranges::sort(errors);
      ASSERT_EQ(errors, (std::vector{0, EEXIST, EEXIST}));
    }
  }
};

TEST_F(NamespaceTest, GlobalShowsThroughAndMergesWithTheJobsChanges) {
  fs::create_directory(global() / "d");
  for (const char* name : {"d/kept", "d/deleted", "d/renamed"}) write_file(global() / name, name);
  fs::create_symlink("d/kept", global() / "link");
  write_file(on(0) / "d/created", "new");
  fs::remove(on(1) / "d/deleted");
  fs::rename(on(2) / "d/renamed", on(2) / "d/moved");
  EXPECT_EQ(list(on(0) / "d"), (Names{"created", "kept", "moved"}));
  EXPECT_TRUE(holds(on(1) / "link", "d/kept"));
  expect_everywhere("d/moved", "d/renamed");
}

TEST_F(NamespaceTest, NoNodeRemembersAMissOrAHit) {
  for (int round = 0; round < 10; ++round) {
    ASSERT_FALSE(present(on(1) / "f"));
    write_file(on(0) / "f", "here");
    ASSERT_TRUE(present(on(1) / "f"));
    fs::remove(on(2) / "f");
    ASSERT_FALSE(present(on(1) / "f"));
    fs::create_directory(on(0) / "f");
    ASSERT_TRUE(fs::is_directory(on(1) / "f"));
    fs::rename(on(2) / "f", on(2) / "g");
    ASSERT_FALSE(present(on(1) / "f"));
    fs::remove(on(0) / "g");
  }
}

// A lookup comes with a short lease on the attributes, and O_PATH makes it with no open.
TEST_F(NamespaceTest, NoNodeRemembersTheAttributesThatALookupFound) {
  write_file(global() / "f", "");
  for (int round = 1; round < 200; ++round) {
    const File changer(on(round % 2) / "f", O_PATH);
    const File looker(on(1) / "f", O_PATH);
    fs::resize_file(proc_directory(getpid()) / "fd" / std::to_string(changer.fd()), round);
    ASSERT_EQ(looker.status().st_size, round);
  }
}

TEST_F(NamespaceTest, NoNodeRemembersTheAttributesOfAFileThatItOnceCreated) {
  write_file(on(0) / "f", "0123");
  std::optional<File> writer(std::in_place, on(1) / "f", O_WRONLY);
  const File reader(on(0) / "f", O_RDONLY);
  writer->write_at(4, "4567");
  writer.reset();
  // Past the kernel's cache, until the node has long been alone with the file again.
  for (int look = 0; look < 200; ++look) {
    struct statx status {};
    ASSERT_EQ(statx(reader.fd(), "", AT_EMPTY_PATH | AT_STATX_FORCE_SYNC, STATX_SIZE, &status), 0);
    ASSERT_EQ(status.stx_size, 8) << "look " << look;
    if (look == 0) job().drain();
  }
}

TEST_F(NamespaceTest, ARenamedGlobalDirectoryTakesItsContentsAlong) {
  fs::create_directories(global() / "a/deep");
  write_file(global() / "a/deep/f", "0123");
  const File inside(on(1) / "a/deep/f", O_WRONLY);
  fs::rename(on(0) / "a", on(0) / "b");
  fs::create_directory(on(2) / "a");
  inside.write_at(1, "x");
  EXPECT_EQ(list(on(1) / "a"), Names{});
  expect_everywhere("b/deep/f", "0x23");
}

TEST_F(NamespaceTest, ARecreatedDirectoryStartsEmpty) {
  fs::create_directories(global() / "d/sub");
  write_file(global() / "d/sub/old", "old");
  EXPECT_EQ(error_of(rmdir((on(0) / "d").c_str())), ENOTEMPTY);
  fs::remove_all(on(0) / "d");
  fs::create_directories(on(1) / "d/sub");
  EXPECT_EQ(list(on(2) / "d/sub"), Names{});
}

TEST_F(NamespaceTest, TwoFilesSwapNames) {
  write_file(global() / "a", "was a");
  write_file(global() / "b", "was b");
  fs::rename(on(0) / "a", on(0) / "t");
  fs::rename(on(1) / "b", on(1) / "a");
  fs::rename(on(2) / "t", on(2) / "b");
  expect_everywhere("a", "was b");
  EXPECT_TRUE(holds(global() / "b", "was a"));
}

TEST_F(NamespaceTest, ImpossibleChangesFailAtTheCall) {
  fs::create_directories(on(0) / "full/sub");
  fs::create_directory(on(0) / "empty");
  write_file(on(0) / "f", "data");
  const Path other = on(1);
  EXPECT_EQ(error_of(rmdir((other / "full").c_str())), ENOTEMPTY);
  EXPECT_EQ(error_of(rmdir((other / "f").c_str())), ENOTDIR);
  EXPECT_EQ(error_of(unlink((other / "empty").c_str())), EISDIR);
  EXPECT_EQ(error_of(mkdir((other / "f").c_str(), 0777)), EEXIST);
  EXPECT_EQ(rename_error(other / "empty", other / "full"), ENOTEMPTY);
  EXPECT_EQ(rename_error(other / "full", other / "full/sub/loop"), EINVAL);
  EXPECT_EQ(rename_error(other / "f", other / "empty"), EISDIR);
  EXPECT_EQ(rename_error(other / "f", other / "full", RENAME_NOREPLACE), EEXIST);
  EXPECT_EQ(open_error(other / "missing/f", O_WRONLY | O_CREAT), ENOENT);
  const Path too_long = other / std::string(NAME_MAX + 1, 'n');
  EXPECT_EQ(open_error(too_long, O_WRONLY | O_CREAT), ENAMETOOLONG);
  EXPECT_EQ(error_of(mkdir(too_long.c_str(), 0777)), ENAMETOOLONG);
  EXPECT_EQ(rename_error(other / "f", too_long), ENAMETOOLONG);
}

TEST_F(NamespaceTest, NamesAreAnyBytes) {
  Names names = {std::string(NAME_MAX, 'n'), "new\nline", "\xff\xfe not UTF-8", "\x1b[2J\"{}%s\\",
                 "-rf"};
  std::ranges::sort(names);
  for (const auto& name : names) write_file(on(0) / name, name);
  fs::create_symlink("\xff/../\n", on(0) / "link");
  EXPECT_EQ(fs::read_symlink(on(1) / "link"), "\xff/../\n");
  fs::remove(on(1) / "link");
  EXPECT_EQ(list(on(1)), names);
}

TEST_F(NamespaceTest, ExclusiveCreateHasOneWinner) {
  expect_one_winner([&](int node, const Path& name) {
    return open_error(on(node) / name, O_WRONLY | O_CREAT | O_EXCL);
  });
}

TEST_F(NamespaceTest, MkdirHasOneWinner) {
  expect_one_winner(
      [&](int node, const Path& name) { return error_of(mkdir((on(node) / name).c_str(), 0777)); });
}

TEST_F(NamespaceTest, LinkHasOneWinner) {
  write_file(on(0) / "source", "data");
  expect_one_winner([&](int node, const Path& name) {
    return error_of(link((on(node) / "source").c_str(), (on(node) / name).c_str()));
  });
}

TEST_F(NamespaceTest, RenameWithoutReplacingHasOneWinner) {
  expect_one_winner([&](int node, const Path& name) {
    const Path mine = on(node) / fmt::format("from{}", node);
    write_file(mine, mine.filename().string());
    return rename_error(mine, on(node) / name, RENAME_NOREPLACE);
  });
}

// Workers claim a task by moving it, and a task that two have claimed is done twice.
TEST_F(NamespaceTest, TheSameRenameHasOneWinner) {
  const int rounds = nfs_clients().empty() ? 300 : 30;  // Emulation makes each a long race.
  for (int round = 0; round < rounds; ++round) {
    const Path claimed = std::to_string(round);
    write_file(on(0) / "task", "");
    std::atomic<int> winners = 0;
    in_parallel(kNodes, [&](int node) {
      const int error = rename_error(on(node) / "task", on(node) / claimed);
      EXPECT_TRUE(error == 0 || error == ENOENT) << error;
      winners += error == 0 ? 1 : 0;
    });
    ASSERT_EQ(winners, 1) << "round " << round;
    ASSERT_TRUE(present(on(1) / claimed));
  }
}

TEST_F(NamespaceTest, AReaderNeverMissesAFileThatIsBeingReplaced) {
  job().resume();
  write_file(on(0) / "f", pattern(0, 5000));
  Observer reader([&] {
    const std::string seen = read_file(on(1) / "f");
    ASSERT_TRUE(same_bytes(seen, pattern(seen.size() - 5000, std::ssize(seen))));
  });
  for (int version = 1; version < 40; ++version) {
    write_file(on(0) / "t", pattern(version, 5000 + version));
    fs::rename(on(0) / "t", on(0) / "f");
  }
  reader.stop();
}

TEST_F(NamespaceTest, HardLinksShareDataAndACount) {
  write_file(global() / "old", "0123");
  write_file(on(0) / "new", "4567");
  for (const std::string name : {"old", "new"}) {
    fs::create_hard_link(on(1) / name, on(1) / (name + ".link"));
    write_file(on(2) / (name + ".link"), "rewritten");
    EXPECT_EQ(status_of(on(0) / name).st_nlink, 2);
    EXPECT_EQ(status_of(on(0) / name).st_ino, status_of(on(0) / (name + ".link")).st_ino);
    expect_everywhere(name, "rewritten");
    EXPECT_TRUE(fs::equivalent(global() / name, global() / (name + ".link")));
  }
  fs::remove(on(0) / "old");
  EXPECT_EQ(status_of(on(1) / "old.link").st_nlink, 1);
}

TEST_F(NamespaceTest, RewritingAFileChangesLinksTheJobNeverSaw) {
  write_file(global() / "f", "old");
  fs::create_hard_link(global() / "f", global() / "twin");
  write_file(on(0) / "f", "rewritten");
  expect_everywhere("twin", "rewritten");
}

TEST_F(NamespaceTest, AnUnlinkedFileLivesWhileAnyNodeHoldsIt) {
  write_file(global() / "old", "0123");
  write_file(on(0) / "new", "0123");
  for (const char* name : {"old", "new"}) {
    SCOPED_TRACE(name);
    const File writer(on(0) / name, O_RDWR);
    const File reader(on(1) / name, O_RDONLY);
    fs::remove(on(2) / name);
    writer.write_at(4, "45");
    job().drain();
    EXPECT_FALSE(present(global() / name));
    writer.write_at(6, "67");
    EXPECT_EQ(reader.read_all(), "01234567");
    EXPECT_EQ(reader.status().st_nlink, 0);
  }
}

TEST_F(NamespaceTest, AReplacedFileStaysReadableWhereItIsOpen) {
  write_file(global() / "f", "old");
  const File reader(on(0) / "f", O_RDONLY);
  write_file(on(1) / "t", "replacement");
  fs::rename(on(1) / "t", on(1) / "f");
  expect_everywhere("f", "replacement");
  EXPECT_EQ(reader.read_all(), "old");
}

TEST_F(NamespaceTest, InodeNumbersSurviveRenameRewriteAndDrain) {
  write_file(global() / "old", "data");
  write_file(on(0) / "new", "data");
  EXPECT_NE(status_of(on(0) / "old").st_ino, status_of(on(0) / "new").st_ino);
  for (const std::string name : {"new", "old"}) {
    const ino_t inode = status_of(on(0) / name).st_ino;
    write_file(on(1) / name, "rewritten");
    fs::rename(on(1) / name, on(1) / (name + ".moved"));
    job().drain();
    for (int node = 0; node < kNodes; ++node) {
      EXPECT_EQ(status_of(on(node) / (name + ".moved")).st_ino, inode) << name;
    }
  }
}

using ListingTest = FilesystemTest;

TEST_F(ListingTest, ALargeDirectoryListsEachNameOnce) {
  Names expected;
  for (int i = 0; i < 1500; ++i) {
    expected.push_back(fmt::format("entry-with-a-longish-name-{:04}", i));
    write_file((i % 3 == 0 ? on(0) : global()) / expected.back(), "");
  }
  EXPECT_EQ(list(on(1)), expected);
}

// As `rm -r` does.
TEST_F(ListingTest, DeletingWhileListingMissesNothing) {
  for (int i = 0; i < 1500; ++i) write_file(global() / fmt::format("a-longish-name-{}", i), "");
  job().resume();
  for (const auto& entry : fs::directory_iterator(on(0))) ASSERT_TRUE(fs::remove(entry));
  EXPECT_EQ(list(on(1)), Names{});
}

// Changes made on global by others appear as they would on NFS: soon, not at once.
using OutsideChangeTest = FilesystemTest;

TEST_F(OutsideChangeTest, NewAndDeletedNamesShowThrough) {
  write_file(global() / "deleted", "old");
  write_file(on(0) / "mine", "undrained");
  ASSERT_EQ(list(on(0)), (Names{"deleted", "mine"}));
  ASSERT_TRUE(holds(on(0) / "deleted", "old"));
  ASSERT_FALSE(present(on(0) / "created"));
  write_file(global() / "created", "new");
  fs::remove(global() / "deleted");
  EXPECT_TRUE(eventually([&] { return read_if_present(on(0) / "created") == "new"; }));
  EXPECT_TRUE(eventually([&] { return !present(on(0) / "deleted"); }));
  EXPECT_EQ(list(on(0)), (Names{"created", "mine"}));
}

TEST_F(OutsideChangeTest, ChangedAndReplacedContentsShowThrough) {
  const auto shows = [&](const std::string& expected) {
    return eventually([&] { return read_file(on(0) / "f") == expected; });
  };
  write_file(global() / "f", "first");
  EXPECT_TRUE(shows("first"));
  patch_file(global() / "f", 0, "FIRST");
  EXPECT_TRUE(shows("FIRST"));
  append_file(global() / "f", " and more");
  EXPECT_TRUE(shows("FIRST and more"));
  write_file(global() / "t", "replaced");
  fs::rename(global() / "t", global() / "f");
  EXPECT_TRUE(shows("replaced"));
  fs::permissions(global() / "f", fs::perms::owner_read);
  EXPECT_TRUE(eventually([&] { return permissions_of(on(0) / "f") == 0400; }));
}

TEST_F(OutsideChangeTest, ARenamedDirectoryShowsThrough) {
  fs::create_directory(global() / "a");
  write_file(global() / "a/f", "data");
  ASSERT_TRUE(holds(on(0) / "a/f", "data"));
  fs::rename(global() / "a", global() / "b");
  EXPECT_TRUE(eventually([&] { return !present(on(0) / "a") && present(on(0) / "b"); }));
  append_file(on(0) / "b/f", " and more");
  expect_everywhere("b/f", "data and more");
}

}  // namespace
}  // namespace warren::testing

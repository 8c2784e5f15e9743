// Global holds plain files, with the mode, group, ACL and times they would have had. The fixture
// compares each of these between the nodes and global when a test ends.

#include <sys/sysmacros.h>
#include <sys/xattr.h>

#include <array>
#include <ctime>

#include "support/fixtures.h"

namespace warren::testing {
namespace {

using Xattrs = std::map<std::string, std::string>;

int set_xattr_error(const Path& path, const char* name, std::string_view value, int flags = 0) {
  return error_of(setxattr(path.c_str(), name, value.data(), value.size(), flags));
}

class AttributeTest : public FilesystemTest {
 protected:
  // Runs `work` through the mounts, and again directly on global, whose results are right.
  void expect_as_on_global(const std::function<void(const Path& a, const Path& b)>& work) const {
    fs::create_directory(global() / "direct");
    fs::create_directory(global() / "through");
    work(global() / "direct", global() / "direct");
    work(on(0) / "through", on(1) / "through");
    EXPECT_TRUE(same_tree(snapshot(on(2) / "through", Times::kSetOnPurpose),
                          snapshot(global() / "direct", Times::kSetOnPurpose)));
  }
};

TEST_F(AttributeTest, TheCallersUmaskAppliesAndNotTheNodes) {
  expect_as_on_global([](const Path& a, const Path& /*b*/) {
    for (const char* mask : {"000", "027", "077"}) {
      shell(a, std::string("m=") + mask + "; umask $m; touch f$m; mkdir d$m; mkfifo p$m");
    }
  });
  EXPECT_EQ(permissions_of(on(1) / "through/f000"), 0666);
}

TEST_F(AttributeTest, ChmodReachesEveryNodeAtOnce) {
  write_file(global() / "old", "data");
  write_file(on(0) / "new", "data");
  for (const char* name : {"old", "new"}) {
    for (const mode_t mode : {0600, 04755, 01444}) {
      checked(chmod((on(1) / name).c_str(), mode), "chmod");
      EXPECT_EQ(permissions_of(on(2) / name), mode);
    }
  }
}

// git writes its objects this way.
TEST_F(AttributeTest, AFileCreatedReadOnlyTakesItsCreatorsWrites) {
  File file(on(0) / "f", O_WRONLY | O_CREAT | O_EXCL, 0444);
  file.write("first ");
  file.sync();
  file.write("second");
  file.close();
  expect_everywhere("f", "first second");
  EXPECT_EQ(permissions_of(global() / "f"), 0444);
}

// tar and cp -a restore a directory's mode and time after filling it.
TEST_F(AttributeTest, ADirectoryIsFilledAndThenMadeReadOnly) {
  fs::create_directory(on(0) / "d");
  write_file(on(1) / "d/f", "data");
  set_mtime(on(0) / "d", kLongAgo);
  checked(chmod((on(0) / "d").c_str(), 0555), "chmod");
  expect_everywhere("d/f", "data");
  EXPECT_EQ(permissions_of(global() / "d"), 0555);
  EXPECT_EQ(status_of(global() / "d").st_mtim.tv_sec, kLongAgo.tv_sec);
  checked(chmod((on(0) / "d").c_str(), 0755), "chmod");
}

TEST_F(AttributeTest, OwnersAreKept) {
  REQUIRE_ROOT("to give files away");
  expect_as_on_global([](const Path& a, const Path& b) {
    shell(a, "echo data >f; mkdir d; ln -s f link; chmod 4755 f");
    shell(b, "chown 1234:5678 f; chgrp 99 d; chown -h 42 link");
  });
  EXPECT_EQ(status_of(on(2) / "through/f").st_uid, 1234);
}

TEST_F(AttributeTest, ASetgidDirectoryPassesOnItsGroup) {
  REQUIRE_ROOT("to use a second group");
  expect_as_on_global([](const Path& a, const Path& b) {
    shell(a, "mkdir project; chgrp 5678 project; chmod 2775 project");
    shell(b, "cd project; echo data >f; mkdir sub; echo data >sub/f; ln -s f link");
  });
  EXPECT_EQ(status_of(on(2) / "through/project/sub/f").st_gid, 5678);
}

TEST_F(AttributeTest, ARewrittenFileKeepsItsModeAclAndXattrs) {
  write_file(global() / "f", "old");
  set_acl(global() / "f", "u::rw,u:1234:r,g::-,m::r,o::-");
  ASSERT_EQ(set_xattr_error(global() / "f", "user.origin", "lab"), 0);
  const Xattrs before = xattrs_of(global() / "f");
  write_file(on(0) / "f", "rewritten");
  expect_everywhere("f", "rewritten");
  EXPECT_EQ(xattrs_of(global() / "f"), before);
  EXPECT_EQ(permissions_of(global() / "f"), 0640);
}

TEST_F(AttributeTest, TimesSetOnPurposeAreKeptToTheNanosecond) {
  expect_as_on_global([](const Path& a, const Path& b) {
    shell(a, "echo data >f; mkdir d; echo data >d/inside; ln -s f link");
    for (const char* name : {"f", "d", "link"}) set_mtime(b / name, kLongAgo);
  });
}

// cp -p sets the time on a file that it has written and not yet closed.
TEST_F(AttributeTest, ATimeSetBeforeCloseOutlastsEarlierWrites) {
  File file = File::create(on(0) / "f");
  file.write("data");
  const std::array times = {timespec{1'000'000, 5}, kLongAgo};
  checked(futimens(file.fd(), times.data()), "futimens");
  file.close();
  job().drain();
  EXPECT_EQ(status_of(global() / "f").st_atim.tv_sec, 1'000'000);
  EXPECT_EQ(status_of(global() / "f").st_mtim.tv_sec, kLongAgo.tv_sec);
}

// make depends on both.
TEST_F(AttributeTest, WritesAndNewNamesAdvanceTimes) {
  fs::create_directory(global() / "d");
  write_file(global() / "f", "data");
  for (const char* name : {"d", "f"}) set_mtime(global() / name, kLongAgo);
  const File writer(on(0) / "f", O_WRONLY);
  writer.write("more");
  write_file(on(0) / "d/new", "");
  for (const char* name : {"d", "f"}) {
    EXPECT_LE(std::abs(status_of(on(1) / name).st_mtim.tv_sec - time(nullptr)), patience().count())
        << name;
  }
}

// git and tar report a file as changed when its ctime moves.
TEST_F(AttributeTest, TheDrainDoesNotChangeTheCtimeThatTheJobSees) {
  write_file(on(0) / "f", "data");
  const timespec before = status_of(on(1) / "f").st_ctim;
  job().drain();
  const timespec after = status_of(on(1) / "f").st_ctim;
  EXPECT_EQ(std::pair(after.tv_sec, after.tv_nsec), std::pair(before.tv_sec, before.tv_nsec));
}

TEST_F(AttributeTest, XattrsAreSetReplacedAndRemovedFromAnyNode) {
  write_file(global() / "f", "data");
  ASSERT_EQ(set_xattr_error(global() / "f", "user.old", "doomed"), 0);
  const std::string binary = "a" + zeros(2) + "\xff";
  EXPECT_EQ(set_xattr_error(on(0) / "f", "user.a", "one", XATTR_CREATE), 0);
  EXPECT_EQ(set_xattr_error(on(1) / "f", "user.a", "two", XATTR_CREATE), EEXIST);
  EXPECT_EQ(set_xattr_error(on(1) / "f", "user.a", binary, XATTR_REPLACE), 0);
  EXPECT_EQ(set_xattr_error(on(1) / "f", "user.b", "two", XATTR_REPLACE), ENODATA);
  EXPECT_EQ(set_xattr_error(on(1) / "f", "user.empty", ""), 0);
  EXPECT_EQ(error_of(removexattr((on(2) / "f").c_str(), "user.old")), 0);
  EXPECT_EQ(error_of(removexattr((on(0) / "f").c_str(), "user.old")), ENODATA);
  char too_small = 0;
  EXPECT_EQ(error_of(getxattr((on(0) / "f").c_str(), "user.a", &too_small, 1)), ERANGE);
  EXPECT_EQ(xattrs_of(on(0) / "f"), (Xattrs{{"user.a", binary}, {"user.empty", ""}}));
}

TEST_F(AttributeTest, AnXattrThatGlobalCannotStoreFailsAtTheCall) {
  write_file(global() / "direct", "");
  write_file(on(0) / "through", "");
  const std::string large = pattern(1, 60 * kKiB);
  EXPECT_EQ(set_xattr_error(on(0) / "through", "user.large", large),
            set_xattr_error(global() / "direct", "user.large", large));
  EXPECT_EQ(set_xattr_error(on(0) / "through", "unknown.name", "value"), EOPNOTSUPP);
}

TEST_F(AttributeTest, AclsAndModesFollowEachOther) {
  expect_as_on_global([](const Path& a, const Path& b) {
    for (const char* name : {"extended", "chmodded", "minimal"}) write_file(a / name, "data");
    set_acl(b / "extended", "u::rw,u:1234:rwx,g::r,m::rwx,o::-");
    set_acl(b / "chmodded", "u::rw,g:5678:rw,g::r,m::rw,o::r");
    checked(chmod((a / "chmodded").c_str(), 0640), "chmod");
    set_acl(b / "minimal", "u::rwx,g::-,o::-");
  });
}

TEST_F(AttributeTest, ADefaultAclIsInheritedAndOverridesTheUmask) {
  expect_as_on_global([](const Path& a, const Path& b) {
    fs::create_directory(a / "d");
    write_file(a / "d/earlier", "data");
    set_default_acl(a / "d", "u::rwx,g::rwx,g:5678:rwx,m::rwx,o::-");
    shell(b, "umask 077; echo data >d/f; mkdir d/sub; echo data >d/sub/f; echo data >o; mv o d");
  });
}

TEST_F(AttributeTest, PipesAndSocketsAreStoredAndWork) {
  checked(mkfifo((on(0) / "pipe").c_str(), 0640), "mkfifo");
  checked(mknod((on(0) / "socket").c_str(), S_IFSOCK | 0600, 0), "mknod");
  EXPECT_TRUE(fs::is_socket(on(1) / "socket"));
  EXPECT_EQ(shell(on(1), "echo through >pipe & cat pipe; wait; touch -d @1 pipe"), "through\n");
}

TEST_F(AttributeTest, DeviceNodesKeepTheirNumbers) {
  REQUIRE_ROOT("to make device nodes");
  checked(mknod((on(0) / "null").c_str(), S_IFCHR | 0600, makedev(1, 3)), "mknod");
  EXPECT_EQ(status_of(on(1) / "null").st_rdev, makedev(1, 3));
  job().drain();
  EXPECT_EQ(status_of(global() / "null").st_rdev, makedev(1, 3));
}

}  // namespace
}  // namespace warren::testing

// warren on real NFS, with every node and the coordinator on a client of its own. These tests run
// inside tests/tools/nfs-guest.

#include <sys/xattr.h>

#include <cstdlib>

#include <thread>

#include "support/fixtures.h"
#include "support/interleave.h"

namespace warren::testing {
namespace {

class GuestEnvironment : public ::testing::Environment {
  void SetUp() override {
    ASSERT_FALSE(nfs_clients().empty()) << "these tests need the guest; run `ctest -L nfs`";
  }
};

const auto* const kGuestEnvironment = ::testing::AddGlobalTestEnvironment(new GuestEnvironment);

bool on_nfs3() { return std::string_view(std::getenv("NFS_VERSION")) == "3"; }

class CorruptionTest : public JobTest {
 protected:
  static constexpr int kWriters = 4;

  // Returns the name of a file for one run: a free one, or an existing one of the final size.
  std::string next_file(Records records, const std::string& mode) {
    std::string name = std::to_string(++files_);
    if (mode.ends_with("+keep")) write_file(global() / name, zeros(records.bytes()));
    return name;
  }

  // The loss is a race, which plain NFS loses in nearly every run.
  bool plain_nfs_corrupts(Records records, const std::string& mode) {
    for (int attempt = 0; attempt < 10; ++attempt) {
      const std::string name = next_file(records, mode);
      Arguments paths;
      for (int host = 0; host < kWriters; ++host) paths.push_back(sandbox().global_on(host) / name);
      records.write(mode, paths);
      if (records.wrong_bytes(global() / name) > 0) return true;
    }
    return false;
  }

 private:
  int files_ = 0;
};

TEST_F(CorruptionTest, RecordsThatPlainNfsLosesArriveIntact) {
  start({.nodes = kWriters});
  for (const Records records : {Records{1000, 400}, Records{2048, 400}, Records{47'008, 60}}) {
    for (const std::string mode : {"rdwr", "rdwr+keep"}) {
      SCOPED_TRACE(std::to_string(records.size) + "-byte records, " + mode);
      EXPECT_TRUE(plain_nfs_corrupts(records, mode));
      const std::string name = next_file(records, mode);
      records.write(mode, on_every_node(job(), name));
      job().drain();
      EXPECT_EQ(records.wrong_bytes(global() / name), 0);
    }
  }
}

// In each test a node's NFS client has cached what another client then changes.
using NfsTest = FilesystemTest;

TEST_F(NfsTest, CachedMissesAndNamesDoNotHideWhatWasPublished) {
  write_file(global() / "deleted", "old");
  write_file(global() / "renamed", "old");
  for (const char* name : {"created", "moved", "d"}) ASSERT_FALSE(present(on(1) / name));
  ASSERT_EQ(list(on(1)), (Names{"deleted", "renamed"}));
  ASSERT_TRUE(holds(on(1) / "deleted", "old"));
  ASSERT_TRUE(holds(on(1) / "renamed", "old"));

  write_file(on(0) / "created", "new");
  fs::create_directory(on(0) / "d");
  write_file(on(0) / "d/inside", "new");
  fs::remove(on(0) / "deleted");
  fs::rename(on(0) / "renamed", on(0) / "moved");
  job().drain();

  EXPECT_TRUE(holds(on(1) / "created", "new"));
  EXPECT_TRUE(holds(on(1) / "d/inside", "new"));
  EXPECT_TRUE(holds(on(1) / "moved", "old"));
  EXPECT_FALSE(present(on(1) / "deleted"));
  EXPECT_FALSE(present(on(1) / "renamed"));
  EXPECT_EQ(list(on(1)), (Names{"created", "d", "moved"}));
}

TEST_F(NfsTest, CachedPagesAndSizesDoNotHideWhatWasDrained) {
  std::string expected = pattern(0, 2 * kPage);
  write_file(global() / "f", expected);
  const File reader(on(1) / "f", O_RDWR);
  for (int round = 1; round < 5; ++round) {
    ASSERT_TRUE(same_bytes(reader.read_all(), expected));
    ASSERT_TRUE(holds(on(2) / "f", expected));
    ASSERT_EQ(reader.status().st_size, std::ssize(expected));
    expected = pattern(round, 2 * kPage + round / 2 * 1000);
    const File writer(on(0) / "f", O_WRONLY);
    writer.write(expected);
    writer.sync();
  }
  expect_everywhere("f", expected);
}

TEST_F(NfsTest, AnOpenReaderFollowsARewriteThatReplacesTheFileOnTheServer) {
  write_file(global() / "f", "old contents");
  const File reader(on(1) / "f", O_RDONLY);
  ASSERT_EQ(reader.read_all(), "old contents");
  write_file(on(0) / "f", "new");
  job().drain();
  EXPECT_EQ(reader.read_all(), "new");
}

// NFS promises this much, and a job script counts on it when its input is edited on a login node.
TEST_F(NfsTest, AnOpenSeesWhatAnOutsiderHasJustClosed) {
  const Path outside = global();
  write_file(outside / "f", "first");
  ASSERT_TRUE(holds(on(1) / "f", "first"));
  write_file(outside / "f", "the second");
  EXPECT_TRUE(holds(on(1) / "f", "the second"));

  fs::rename(outside / "f", outside / "f~");
  write_file(outside / "f", "an editor's");
  EXPECT_TRUE(holds(on(1) / "f", "an editor's"));

  append_file(outside / "f", ", an outsider's");
  append_file(on(0) / "f", " and the job's");
  expect_everywhere("f", "an editor's, an outsider's and the job's");
}

// The sequence that loses the first writer's bytes every time on plain NFS, then its mirror image.
TEST_F(NfsTest, AMoverNeverWritesBackAStalePage) {
  const File first = File::create(on(0) / "f");
  const File second(on(1) / "f", O_RDWR);
  std::string expected = zeros(kPage);
  for (int round = 0; round < 2; ++round) {
    for (const auto& [file, offset] :
         {std::pair(&second, kPage / 2), std::pair(&first, off_t{0})}) {
      const std::string half = pattern(offset + round, kPage / 2);
      file->write_at(offset, half);
      file->sync();
      expected.replace(offset, half.size(), half);
      ASSERT_TRUE(same_bytes(file->read_all(), expected));
      ASSERT_TRUE(holds(global() / "f", expected));
    }
  }
}

// Such a directory is listed now and then, instead of being asked for each name.
TEST_F(NfsTest, OutsidersFilesShowInADirectoryThatTheJobIsFilling) {
  write_file(global() / "before", "old");
  int made = 0;
  const auto make_more = [&] {
    write_file(on(made % 2) / std::to_string(made), "data");
    ++made;
    std::this_thread::sleep_for(std::chrono::milliseconds(100));  // Or the drain would take long.
  };
  while (made < 12) make_more();
  EXPECT_TRUE(holds(on(1) / "before", "old"));
  write_file(global() / "meanwhile", "new");
  EXPECT_TRUE(eventually([&] {
    make_more();
    return present(on(1) / "meanwhile");
  }));
  job().drain();
  for (int i = 0; i < made; ++i) {
    EXPECT_TRUE(holds(global() / std::to_string(i), "data"));
    EXPECT_EQ(status_of(global() / std::to_string(i)).st_nlink, 1);
  }
}

TEST_F(NfsTest, WhatThisVersionCannotStoreFailsAtTheCall) {
  const File file = File::create(on(0) / "f");
  file.write("data");
  EXPECT_EQ(error_of(fsetxattr(file.fd(), "user.origin", "lab", 3, 0)), on_nfs3() ? EOPNOTSUPP : 0);
  job().drain();
  EXPECT_EQ(xattrs_of(global() / "f").contains("user.origin"), !on_nfs3());
}

// NFS 3 cannot punch holes. Refusing is right, and so is writing zeros.
TEST_F(NfsTest, PunchingAHoleWorksOrFailsAtTheCall) {
  write_file(global() / "f", "0123456789");
  const File file(on(0) / "f", O_WRONLY);
  const int error =
      error_of(fallocate(file.fd(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 2, 3));
  ASSERT_TRUE(error == 0 || (on_nfs3() && error == EOPNOTSUPP)) << error;
  expect_everywhere("f", error == 0 ? "01" + zeros(3) + "56789" : "0123456789");
}

using IdentityTest = JobTest;

// The server gives no birth times, and its disk gives a freed inode number to the next file.
TEST_F(IdentityTest, AnOutsidersFileWithTheSameInodeNumberIsNotRemoved) {
  start({.nodes = 1, .paused = true});
  write_file(global() / "f", "known to the job");
  const ino_t number = status_of(global() / "f").st_ino;
  fs::remove(on(0) / "f");
  fs::remove(global() / "f");
  int spare = 0;
  await("the inode number to be used again", [&] {
    write_file(global() / "f", "the outsider's");
    if (status_of(global() / "f").st_ino == number) return true;
    fs::rename(global() / "f", global() / std::to_string(++spare));
    return false;
  });
  job().drain();
  EXPECT_TRUE(holds(global() / "f", "the outsider's"));
  EXPECT_EQ(job().status().conflicts.size(), 1);
}

using ServerTest = JobTest;

TEST_F(ServerTest, ARestartInMidDrainLosesNothing) {
  const Records records = {.size = 3001, .count = 1500};
  constexpr int kSmallFiles = 30;
  write_file(global() / "in-place", zeros(records.bytes()));
  start({.mount_options = {"--drain-rate", "512K"}, .paused = true});
  records.write("rdwr", on_every_node(job(), "new"));
  records.write("rdwr+keep", on_every_node(job(), "in-place"));
  for (int i = 0; i < kSmallFiles; ++i) {
    write_file(on(i % job().nodes()) / "temporary", pattern(i, 5000));
    fs::rename(on(0) / "temporary", on(0) / std::to_string(i));
  }
  File log = File::create(on(1) / "log");
  job().resume();
  await("the drain to begin", [&] { return job().status().drained_bytes > 0; });
  must_run({{"nfs-server", "stop"}});

  log.write("written while the server was down");
  log.close();
  EXPECT_TRUE(exited_with(run(warren_command({"drain", on(0), "--timeout", "3"})), 1));
  ASSERT_GT(job().status().backlog_bytes, 0) << "the drain had ended before the server stopped";

  must_run({{"nfs-server", "start"}});
  job().drain();
  EXPECT_EQ(job().status().conflicts, Names{});
  // The server has forgotten the coordinator's lock.
  EXPECT_EQ(must_run(warren_command({"jobs", "--global", sandbox().global_on(4)})),
            job().id() + ": running\n");
  job().finish();
  EXPECT_EQ(records.wrong_bytes(global() / "new"), 0);
  EXPECT_EQ(records.wrong_bytes(global() / "in-place"), 0);
  EXPECT_TRUE(holds(global() / "log", "written while the server was down"));
  for (int i = 0; i < kSmallFiles; ++i) {
    EXPECT_TRUE(holds(global() / std::to_string(i), pattern(i, 5000)));
  }
  EXPECT_EQ(list(global()).size(), kSmallFiles + 3);
}

// The guest script runs these as nobody, and gives them a directory that root has filled.
class OrdinaryUserTest : public JobTest {
 protected:
  void SetUp() override { ASSERT_NE(geteuid(), 0); }
};

TEST_F(OrdinaryUserTest, RunNeedsNoRoot) {
  const Records records = {.size = 3001, .count = 100};
  const std::string script = R"("$@" "${WARREN_MOUNTS%:*}/f" "${WARREN_MOUNTS#*:}/f")";
  must_run(warren_command(Arguments{"run", "--global", sandbox().global_on(0), "--local-nodes", "2",
                                    "--", "sh", "-ec", script, "sh"} +
                          records.command("rdwr")));
  EXPECT_EQ(list(global()), Names{"f"});
  EXPECT_EQ(records.wrong_bytes(global() / "f"), 0);
  EXPECT_EQ(status_of(global() / "f").st_uid, geteuid());
}

// The user could not give a file that group, so it has to be made in the directory.
TEST_F(OrdinaryUserTest, AFileInheritsAGroupThatTheUserIsNotIn) {
  fs::rename(std::getenv("PROJECT_FILES"), global() / "project");
  const gid_t group = status_of(global() / "project").st_gid;
  ASSERT_NE(group, getegid());
  start({.nodes = 1, .paused = true});
  const std::string data = pattern(1, 3 * kPage);
  write_file(on(0) / "project/f", data);
  set_mtime(on(0) / "project/f", kLongAgo);
  const Tree seen = snapshot(on(0) / "project");
  job().drain();
  EXPECT_EQ(status_of(global() / "project/f").st_gid, group);
  EXPECT_TRUE(same_tree(snapshot(global() / "project"), seen));
  append_file(on(0) / "project/f", "more");
  job().finish();
  EXPECT_TRUE(holds(global() / "project/f", data + "more"));
  EXPECT_EQ(list(global() / "project"), Names{"f"});
}

TEST_F(OrdinaryUserTest, DirectivesNeedNoRoot) {
  write_file(global() / "input", "data");
  const std::string top = sandbox().global_on(0);
  must_run(warren_command(
      {"run", "--global", top, "--dw", "jobdw type=lustre capacity=1MiB name=all", "--dw",
       "jobdw type=xfs capacity=1MiB name=own", "--dw",
       "copy_in destination=$DW_JOB_all source=" + top + "/input", "--dw",
       "copy_out source=$DW_JOB_all/d destination=" + top + "/out", "--", "sh", "-ec",
       R"(cd $DW_JOB_own; mkdir d; cp $DW_JOB_all/input d
          cp -r d $DW_JOB_all; chmod 555 d $DW_JOB_all/d)"}));
  EXPECT_EQ(list(global()), (Names{"input", "out"}));
  EXPECT_TRUE(holds(global() / "out/d/input", "data"));
  fs::permissions(global() / "out/d", fs::perms::owner_all);
}

TEST_F(OrdinaryUserTest, PermissionsApplyAtTheCallAndNeverStopTheDrain) {
  fs::rename(std::getenv("ROOTS_FILES"), global() / "roots");
  start({.nodes = 2, .paused = true});
  const Path roots = on(0) / "roots";
  EXPECT_EQ(open_error(roots / "closed/new", O_WRONLY | O_CREAT), EACCES);
  EXPECT_EQ(error_of(mkdir((roots / "closed/d").c_str(), 0777)), EACCES);
  EXPECT_EQ(open_error(roots / "private", O_RDONLY), EACCES);
  EXPECT_EQ(error_of(chmod((roots / "writable").c_str(), 0600)), EPERM);
  EXPECT_EQ(error_of(unlink((roots / "writable").c_str())), EPERM) << "the directory is sticky";
  write_file(roots / "writable", "rewritten");

  fs::create_directory(on(0) / "d");
  File(on(1) / "d/read-only", O_WRONLY | O_CREAT, 0444).write("data");
  File(on(1) / "d/no-access", O_WRONLY | O_CREAT, 0).write("data");
  checked(chmod((on(0) / "d").c_str(), 0555), "chmod");
  EXPECT_EQ(open_error(on(1) / "d/late", O_WRONLY | O_CREAT), EACCES);
  EXPECT_EQ(error_of(chown((on(0) / "d").c_str(), 0, 0)), EPERM);
  job().finish();

  EXPECT_TRUE(holds(global() / "roots/writable", "rewritten"));
  EXPECT_EQ(status_of(global() / "roots/writable").st_uid, 0);
  EXPECT_TRUE(holds(global() / "d/read-only", "data"));
  EXPECT_EQ(status_of(global() / "d/no-access").st_size, 4);
  EXPECT_EQ(permissions_of(global() / "d/no-access"), 0);
  EXPECT_EQ(permissions_of(global() / "d"), 0555);
}

}  // namespace
}  // namespace warren::testing

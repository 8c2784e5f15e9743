// No byte is clobbered: nodes may write any disjoint bytes of a file, however they share pages.

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <array>

#include "support/fixtures.h"
#include "support/interleave.h"

namespace warren::testing {
namespace {

// As Docker's default profile and RHEL 9's default settings do.
void deny_io_uring(int /*host*/) {
  std::array<sock_filter, 4> filter = {{
      {BPF_LD | BPF_W | BPF_ABS, 0, 0, offsetof(seccomp_data, nr)},
      {BPF_JMP | BPF_JEQ | BPF_K, 0, 1, SYS_io_uring_setup},
      {BPF_RET | BPF_K, 0, 0, SECCOMP_RET_ERRNO | EPERM},
      {BPF_RET | BPF_K, 0, 0, SECCOMP_RET_ALLOW},
  }};
  const sock_fprog program = {filter.size(), filter.data()};
  checked(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program), "seccomp");
}

class SharedFileTest : public JobTest {
 protected:
  void expect_intact(Records records, const std::string& mode) {
    SCOPED_TRACE(std::to_string(records.size) + "-byte records, " + mode);
    records.write(mode, on_every_node(job(), "f"));
    EXPECT_EQ(records.wrong_bytes(on(1) / "f"), 0) << "through the mount";
    job().drain();
    EXPECT_EQ(records.wrong_bytes(global() / "f"), 0) << "on global";
  }
};

TEST_F(SharedFileTest, InterleavedRecordsOfAnySizeArriveIntact) {
  start({.nodes = 4});
  for (const Records records : {Records{1, 9000}, Records{1000, 3000}, Records{2048, 3000},
                                Records{4096, 1000}, Records{47'008, 400}, Records{kMiB + 1, 21}}) {
    expect_intact(records, "rdwr");
    fs::remove(on(0) / "f");
  }
}

TEST_F(SharedFileTest, EveryWayOfWritingArrivesIntact) {
  start({.nodes = 4});
  for (const char* mode : {"wronly", "rdwr+trunc", "direct", "sync", "lock"}) {
    expect_intact({.size = 3001, .count = 200}, mode);
  }
}

TEST_F(SharedFileTest, RecordsWrittenOverAnExistingFileArriveIntact) {
  const Records records = {.size = 3001, .count = 3000};
  write_file(global() / "f", pattern(1, records.bytes()));
  start({.nodes = 4});
  expect_intact(records, "rdwr+keep");
}

TEST_F(SharedFileTest, StatusCountsContestedPages) {
  start({.nodes = 4, .paused = true});
  expect_intact({.size = 1000, .count = 1000}, "rdwr");
  EXPECT_GT(job().status().contested_pages, 0);
}

TEST_F(SharedFileTest, BytesBetweenTheNodesFragmentsKeepTheirOldValues) {
  std::string expected = pattern(1, 64 * kPage);
  write_file(global() / "f", expected);
  start({.paused = true});
  int turn = 0;
  for (off_t offset = 7; offset + 300 < std::ssize(expected); offset += 1000, ++turn) {
    const std::string fragment = pattern(offset, 300);
    patch_file(on(turn % job().nodes()) / "f", offset, fragment);
    expected.replace(offset, fragment.size(), fragment);
  }
  EXPECT_TRUE(holds(on(0) / "f", expected));
  job().drain();
  EXPECT_TRUE(holds(global() / "f", expected));
}

TEST_F(SharedFileTest, APageChangesHandsBetweenDrains) {
  start();
  std::vector<File> files;
  files.reserve(job().nodes());
  for (int node = 0; node < job().nodes(); ++node)
    files.emplace_back(on(node) / "f", O_RDWR | O_CREAT);
  std::string expected;
  for (int turn = 0; turn < 9; ++turn) {
    const std::string piece = pattern(turn, 400);
    files[turn % files.size()].write_at(std::ssize(expected), piece);
    expected += piece;
    job().drain();
    ASSERT_TRUE(holds(global() / "f", expected)) << "turn " << turn;
  }
}

TEST_F(SharedFileTest, DrainsWithoutIoUring) {
  REQUIRE_ROOT("to filter system calls without disabling fusermount3");
  start({.nodes = 4, .prepare_host = deny_io_uring});
  expect_intact({.size = 3001, .count = 3000}, "rdwr");
  EXPECT_EQ(job().status().engine.io, "threads");
}

TEST_F(SharedFileTest, DrainsToAGlobalThatRefusesDirectIo) {
  REQUIRE_ROOT("to mount ramfs");
  checked(mount("global", global().c_str(), "ramfs", 0, nullptr), "mount ramfs");
  ASSERT_EQ(open_error(global() / "probe", O_WRONLY | O_CREAT | O_DIRECT), EINVAL);
  start({.nodes = 4});
  expect_intact({.size = 3001, .count = 3000}, "rdwr");
  EXPECT_FALSE(job().status().engine.direct);
}

}  // namespace
}  // namespace warren::testing

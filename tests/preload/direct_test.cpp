// What the library does without the kernel and the node.

#include <fmt/core.h>
#include <sched.h>
#include <sys/uio.h>

#include "preload_test.h"

namespace warren::testing {
namespace {

TEST_F(PreloadTest, WritesReturnWhileTheNodeIsStopped) {
  start({.nodes = 2});
  File file(on(0) / "f", O_WRONLY | O_CREAT);
  std::string expected = pattern(1, kWorthAsking);
  {
    const auto frozen = write_past_kernel(file, expected);
    checked(lseek(file.fd(), kWorthAsking, SEEK_SET), "lseek");
    for (int i = 0; i < 1000; ++i) {
      const std::string bytes = pattern(i, 1 + i * 7);
      file.write(bytes);
      expected += bytes;
    }
    std::string head = "in two ";
    std::string tail = "parts";
    const std::array parts{iovec{head.data(), head.size()}, iovec{tail.data(), tail.size()}};
    EXPECT_EQ(writev(file.fd(), parts.data(), 2), 12);
    expected += head + tail;
    EXPECT_EQ(lseek(file.fd(), 0, SEEK_CUR), std::ssize(expected));
  }
  EXPECT_EQ(status_of(on(1) / "f").st_size, std::ssize(expected));
  EXPECT_EQ(file.status().st_size, std::ssize(expected));
  file.close();
  expect_on_other_node_and_global("f", expected);
}

TEST_F(PreloadTest, UndrainedDataIsReadWhileTheNodeIsStopped) {
  start({.nodes = 1, .paused = true});
  const std::string expected = pattern(1, 3 * kMiB);
  write_file(on(0) / "f", expected);
  const File file(on(0) / "f", O_RDONLY);
  ASSERT_TRUE(same_bytes(file.read_at(0, kWorthAsking), expected.substr(0, kWorthAsking)));

  const Frozen frozen(job().node(0));
  EXPECT_TRUE(same_bytes(file.read_at(kMiB + 1, kMiB), expected.substr(kMiB + 1, kMiB)));
  std::string next(100, '\0');
  checked(lseek(file.fd(), 2 * kMiB, SEEK_SET), "lseek");
  EXPECT_EQ(read(file.fd(), next.data(), next.size()), 100);
  EXPECT_TRUE(same_bytes(next, expected.substr(2 * kMiB, 100)));
  EXPECT_EQ(lseek(file.fd(), 0, SEEK_CUR), 2 * kMiB + 100);
}

TEST_F(PreloadTest, ReadingAheadInAnUnchangedFileHidesNoChange) {
  constexpr off_t kRecord = 1000;
  start({.nodes = 2, .paused = true});
  // Large enough for the kernel to pass reads through, where it can.
  for (const off_t size : {kMiB, 17 * kMiB}) {
    for (const int writer : {0, 1}) {
      const std::string name = fmt::format("{}-{}", size, writer);
      std::string expected = pattern(writer, size);
      write_file(global() / name, expected);
      const File file(on(0) / name, O_RDONLY);
      std::string record(kRecord, '\0');
      for (off_t at = 0; at < kMiB - kRecord; at += kRecord) {
        if (at == 700 * kRecord) {
          patch_file(on(writer) / name, at + 10, "changed");
          expected.replace(at + 10, 7, "changed");
        }
        ASSERT_EQ(read(file.fd(), record.data(), kRecord), kRecord);
        ASSERT_TRUE(same_bytes(record, expected.substr(at, kRecord))) << name << " at " << at;
      }
    }
  }
}

TEST_F(PreloadTest, SmallReadsOfAnUnchangedFileShareSystemCalls) {
  constexpr off_t kRecord = 100;
  start({.nodes = 1});
  const std::string expected = pattern(1, kMiB + 7);
  write_file(global() / "f", expected);
  const auto reads_so_far = [] {
    const std::string io = read_file("/proc/thread-self/io");
    return std::stol(io.substr(io.find("syscr:") + 6));
  };
  const File file(on(0) / "f", O_RDONLY);
  const long before = reads_so_far();
  std::string seen;
  while (seen.size() < expected.size()) seen += file.read_at(std::ssize(seen), kRecord);
  EXPECT_LT(reads_so_far() - before, kMiB / kRecord / 20);
  EXPECT_TRUE(same_bytes(seen, expected));
}

TEST_F(PreloadTest, AReadSeesWhatAnotherNodeWroteSince) {
  start({.nodes = 2, .paused = true});
  write_file(on(0) / "f", pattern(1, kMiB));
  const File file(on(0) / "f", O_RDONLY);
  ASSERT_TRUE(same_bytes(file.read_at(0, kMiB), pattern(1, kMiB)));
  patch_file(on(1) / "f", 10, "changed");
  EXPECT_EQ(file.read_at(10, 7), "changed");
}

TEST_F(PreloadTest, AFileFarLargerThanTheStageIsExact) {
  start({.nodes = 2, .mount_options = {"--capacity", "8M"}});
  const std::string expected = pattern(1, 80 * kMiB);
  File file(on(0) / "f", O_WRONLY | O_CREAT);
  for (size_t at = 0; at < expected.size(); at += 47'008) {
    file.write(std::string_view(expected).substr(at, 47'008));
  }
  EXPECT_LE(disk_use(job().stage(0)), 8 * kMiB + 128 * kKiB);
  file.close();
  expect_on_other_node_and_global("f", expected);
}

// The node never saw these writes before it died.
TEST_F(PreloadTest, WritesThatReturnedSurviveTheNodesDeathAndLaterOnesFail) {
  start({.nodes = 2});
  const File file(on(0) / "f", O_WRONLY | O_CREAT);
  const std::string first = pattern(1, kWorthAsking);
  auto frozen = write_past_kernel(file, first);
  file.write_at(kWorthAsking, "only in the lane");
  job().node(0).signal(SIGKILL);
  frozen.reset();
  job().node(0).wait();

  EXPECT_EQ(error_of(pwrite(file.fd(), "x", 1, 0)), ENOTCONN);
  job().restart_node(0);
  expect_on_other_node_and_global("f", first + "only in the lane");
}

TEST_F(PreloadTest, DamageToTheSharedMemoryIsLoudAndSparesTheNode) {
  start({.nodes = 2});
  const File file(on(0) / "f", O_WRONLY | O_CREAT);
  {
    const auto frozen = write_past_kernel(file, pattern(1, kWorthAsking));
    file.write_at(0, "a record for the node to collect");
    File(open_lane().value(), O_WRONLY).write_at(kCountAt, "\xff\xff\xff\xff");
  }
  EXPECT_EQ(error_of(fsync(file.fd())), EIO);
  EXPECT_EQ(error_of(close(dup(file.fd()))), EIO);
  EXPECT_TRUE(contains(job().node(0).err(), "damaged the memory"));

  write_file(on(0) / "g", pattern(2, kMiB));
  expect_on_other_node_and_global("g", pattern(2, kMiB));
}

// Gives the coordinator a clock of its own, as on another host.
void move_coordinator_clock(int host) {
  if (host != 2) return;
  checked(unshare(CLONE_NEWTIME), "unshare");
  File("/proc/self/timens_offsets", O_WRONLY).write("monotonic 3600 0\n");
  checked(setns(File("/proc/self/ns/time_for_children", O_RDONLY).fd(), CLONE_NEWTIME), "setns");
}

TEST_F(PreloadTest, OverlapsTooCloseToOrderAreReportedAndOthersAreNot) {
  REQUIRE_ROOT("for time namespaces");
  start({.nodes = 2, .paused = true, .prepare_host = move_coordinator_clock});
  const std::array files{File(on(0) / "f", O_WRONLY | O_CREAT), File(on(1) / "f", O_WRONLY)};
  for (off_t record = 0; record < 4000; ++record) files.at(record % 2).write_at(record, "x");
  ASSERT_EQ(status_of(on(0) / "f").st_size, 4000);
  EXPECT_EQ(job().status().conflicts.size(), 0);

  for (off_t record = 0; record < 4000; ++record) files.at(record % 2).write_at(record / 2, "y");
  ASSERT_EQ(status_of(on(0) / "f").st_size, 4000);
  ASSERT_EQ(status_of(on(1) / "f").st_size, 4000);
  ASSERT_EQ(job().status().conflicts.size(), 1);
  EXPECT_TRUE(contains(job().status().conflicts[0], "too close for --preload"));
}

TEST_F(PreloadTest, RunLoadsTheLibraryIntoItsCommand) {
  const Outcome outcome = run(warren_command(
      {"run", "--global", global(), "--preload", "--", "sh", "-c",
       "grep -c libwarren_preload /proc/self/maps; seq 500000 > $WARREN_MOUNT/numbers"}));
  ASSERT_TRUE(succeeded(outcome));
  EXPECT_GT(std::stoi(outcome.out), 0);
  EXPECT_TRUE(holds(global() / "numbers", must_run({{"seq", "500000"}})));
}

}  // namespace
}  // namespace warren::testing

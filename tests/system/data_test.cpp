// The bytes of a file: every node sees every write that has returned, drained or not.

#include <fmt/core.h>
#include <sys/mount.h>
#include <sys/sendfile.h>
#include <sys/statvfs.h>
#include <sys/uio.h>

#include <array>
#include <sstream>

#include "support/fixtures.h"

namespace warren::testing {
namespace {

using DataTest = FilesystemTest;

TEST_F(DataTest, AnOpenReaderSeesEachWriteOfAnOpenWriter) {
  const File writer = File::create(on(0) / "f");
  const File reader(on(1) / "f", O_RDONLY);
  std::string expected;
  for (int round = 0; round < 20; ++round) {
    expected = pattern(round, 100 + round * 700);
    writer.write_at(0, expected);
    ASSERT_TRUE(same_bytes(reader.read_all(), expected)) << "round " << round;
  }
}

// With an unchanged size, nothing tells a kernel that its cached pages are stale.
TEST_F(DataTest, AnOpenReaderSeesBytesOverwrittenInPlace) {
  write_file(global() / "f", pattern(0, 3 * kPage));
  const File reader(on(1) / "f", O_RDWR);
  ASSERT_TRUE(same_bytes(reader.read_all(), pattern(0, 3 * kPage)));
  for (int round = 1; round < 20; ++round) {
    patch_file(on(0) / "f", 0, pattern(round, 3 * kPage));
    ASSERT_TRUE(same_bytes(reader.read_all(), pattern(round, 3 * kPage))) << "round " << round;
  }
}

// The kernel drops stale pages in one thread, from the first on, and lets the others read
// meanwhile.
TEST_F(DataTest, ReadersOnOneNodeAllSeeAnOverwrite) {
  constexpr off_t kSize = 12 * kMiB;
  write_file(global() / "f", pattern(0, kSize));
  const File reader(on(1) / "f", O_RDONLY);
  const File writer(on(0) / "f", O_WRONLY);
  for (int round = 1; round < 12; ++round) {
    const off_t size = std::ssize(reader.read_all());
    const std::string end = pattern(round, 100 + round % 3 * kPage + (round == 1 ? 1 : 0));
    writer.write_at(size - 100, end);
    in_parallel(4, [&](int) {
      std::string seen(3 * kPage, '\0');
      seen.resize(checked(pread(reader.fd(), seen.data(), seen.size(), size - 100), "read"));
      EXPECT_TRUE(same_bytes(seen, end)) << "round " << round;
    });
  }
}

TEST_F(DataTest, AnOpenReaderSeesAnOverwriteThatKeepsTheTime) {
  write_file(global() / "f", "before");
  const timespec time = status_of(global() / "f").st_mtim;
  const File reader(on(1) / "f", O_RDONLY);
  ASSERT_EQ(reader.read_all(), "before");
  patch_file(on(0) / "f", 0, "after!");
  set_mtime(on(0) / "f", time);
  EXPECT_EQ(reader.read_all(), "after!");
}

// mmap and sendfile go by the size that the kernel has, and never ask.
TEST_F(DataTest, AnOpenBringsTheSizeOfAFileThatIsBeingWritten) {
  const File writer = File::create(on(0) / "f");
  writer.write(pattern(1, 3 * kPage));
  const File reader(on(1) / "f", O_RDONLY);
  const File copy = File::create(global() / "copy");
  EXPECT_EQ(sendfile(copy.fd(), reader.fd(), nullptr, kMiB), 3 * kPage);
}

// The warning that another node writes may come before the kernel has dealt with the create.
TEST_F(DataTest, NodesThatCreateAFileAtOnceSeeEachOthersWrites) {
  for (int round = 0; round < 200; ++round) {
    const std::string name = "file" + std::to_string(round * 7 % 200);
    std::array<std::optional<File>, 2> files;
    in_parallel(2, [&](int node) { files.at(node).emplace(on(node) / name, O_RDWR | O_CREAT); });
    files.at(round % 2).value().write("data");
    ASSERT_EQ(lseek(files.at(1 - round % 2).value().fd(), 0, SEEK_END), 4) << "round " << round;
  }
}

// Where it can, the kernel reads a large input from global by itself, and cannot be told to stop.
TEST_F(DataTest, AnOpenReaderOfALargeInputSeesEveryKindOfChange) {
  std::string expected = pattern(0, 17 * kMiB);
  write_file(global() / "f", expected);
  const File reader(on(1) / "f", O_RDONLY);
  ASSERT_TRUE(same_bytes(reader.read_all(), expected));
  for (const int node : {0, 1}) {
    const File writer(on(node) / "f", O_RDWR);
    writer.write_at(node * kMiB + 5, "written");
    expected.replace(node * kMiB + 5, 7, "written");
    ASSERT_TRUE(same_bytes(reader.read_all(), expected)) << "a write on node " << node;
    Mapping::shared(writer, kPage).store(100 + node, "m");
    expected[100 + node] = 'm';
    ASSERT_TRUE(same_bytes(read_file(on(2) / "f"), expected)) << "a store on node " << node;
    expected.resize(expected.size() - kMiB);
    writer.truncate(std::ssize(expected));
    ASSERT_TRUE(same_bytes(reader.read_all(), expected)) << "a truncation on node " << node;
  }
  write_file(on(0) / "f", "rewritten");
  EXPECT_EQ(reader.read_all(), "rewritten");
}

// No rename leads there from the job directory.
TEST_F(DataTest, FilesDrainIntoAFilesystemMountedBelowGlobal) {
  const Path below = global() / "below";
  fs::create_directory(below);
  checked(mount("none", below.c_str(), "tmpfs", 0, nullptr), "mount");
  write_file(on(0) / "below/draft", pattern(1, 3 * kMiB));
  fs::rename(on(1) / "below/draft", on(1) / "below/f");
  EXPECT_EQ(error_of(rename((on(0) / "below/f").c_str(), (on(0) / "f").c_str())), EXDEV);
  job().drain();
  EXPECT_EQ(list(below), Names{"f"});
  EXPECT_TRUE(holds(below / "f", pattern(1, 3 * kMiB)));
  EXPECT_TRUE(holds(on(2) / "below/f", pattern(1, 3 * kMiB)));
  checked(umount2(below.c_str(), MNT_DETACH), "umount");
  fs::remove(below);
}

TEST_F(DataTest, SizesFollowAnOpenWriter) {
  const File writer = File::create(on(0) / "f");
  const File reader(on(1) / "f", O_RDONLY);
  writer.write("12345");
  EXPECT_EQ(reader.status().st_size, 5);
  writer.write("678");
  EXPECT_EQ(lseek(reader.fd(), 0, SEEK_END), 8);
  writer.write("9");
  EXPECT_EQ(status_of(on(2) / "f").st_size, 9);
}

TEST_F(DataTest, AGlobalFileIsChangedInPartWithoutBeingCopied) {
  std::string expected = pattern(1, 16 * kMiB);
  write_file(global() / "f", expected);
  const ino_t inode = status_of(global() / "f").st_ino;
  const int64_t drained = job().status().drained_bytes;
  patch_file(on(0) / "f", 5 * kMiB - 2, "patch");
  EXPECT_TRUE(holds(global() / "f", expected));
  expect_everywhere("f", expected.replace(5 * kMiB - 2, 5, "patch"));
  EXPECT_EQ(status_of(global() / "f").st_ino, inode);
  EXPECT_LE(job().status().drained_bytes - drained, 2 * kPage);
}

TEST_F(DataTest, TruncatedBytesNeverComeBack) {
  write_file(global() / "f", pattern(1, 3 * kPage));
  const File writer(on(0) / "f", O_WRONLY);
  writer.write_at(kPage, pattern(2, kPage));
  fs::resize_file(on(1) / "f", 10);
  fs::resize_file(on(2) / "f", 4 * kPage);
  writer.write_at(2 * kPage, "x");
  expect_everywhere("f", pattern(1, 10) + zeros(2 * kPage - 10) + "x" + zeros(2 * kPage - 1));
}

TEST_F(DataTest, HolesStayHolesOnGlobalEvenPast4GiB) {
  constexpr off_t kFar = 5 * kKiB * kMiB;
  write_file(on(0) / "sparse", "start");
  patch_file(on(1) / "sparse", kFar, "end");
  for (const Path& directory : {on(2), global()}) {
    const File file(directory / "sparse", O_RDONLY);
    EXPECT_EQ(file.status().st_size, kFar + 3);
    EXPECT_EQ(file.read_at(0, 7), "start" + zeros(2));
    EXPECT_EQ(file.read_at(kFar - 2, 100), zeros(2) + "end");
    EXPECT_LT(file.status().st_blocks * S_BLKSIZE, kMiB);
    job().drain();
  }
  fs::remove(on(0) / "sparse");
}

TEST_F(DataTest, SeekFindsHolesAndUndrainedData) {
  const File writer = File::create(on(0) / "f");
  writer.write_at(0, pattern(1, kPage));
  writer.write_at(8 * kMiB, pattern(2, kPage));
  writer.truncate(16 * kMiB);
  const File reader(on(1) / "f", O_RDONLY);
  for (const char* when : {"undrained", "drained"}) {
    SCOPED_TRACE(when);
    EXPECT_EQ(lseek(reader.fd(), 0, SEEK_HOLE), kPage);
    EXPECT_EQ(lseek(reader.fd(), kPage, SEEK_DATA), 8 * kMiB);
    EXPECT_EQ(error_of(lseek(reader.fd(), 9 * kMiB, SEEK_DATA)), ENXIO);
    EXPECT_EQ(error_of(lseek(reader.fd(), 16 * kMiB, SEEK_HOLE)), ENXIO);
    job().drain();
  }
}

// tar and cp take a file with no blocks for one big hole.
TEST_F(DataTest, UndrainedDataCountsAsBlocks) {
  write_file(on(0) / "f", pattern(1, kMiB));
  EXPECT_GE(status_of(on(1) / "f").st_blocks * S_BLKSIZE, kMiB);
}

TEST_F(DataTest, FallocateExtendsWithoutTouchingData) {
  const File file = File::create(on(0) / "f");
  file.write("data");
  checked(fallocate(file.fd(), FALLOC_FL_KEEP_SIZE, 0, kMiB), "fallocate");
  EXPECT_EQ(status_of(on(1) / "f").st_size, 4);
  checked(fallocate(file.fd(), 0, 0, 10'000), "fallocate");
  expect_everywhere("f", "data" + zeros(9996));
}

TEST_F(DataTest, APunchedHoleCoversGlobalAndStagedBytes) {
  std::string expected = pattern(1, 4 * kMiB);
  write_file(global() / "f", expected);
  const File other(on(1) / "f", O_WRONLY);
  other.write_at(kMiB, "doomed");
  const File file(on(0) / "f", O_WRONLY);
  checked(fallocate(file.fd(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 100, 3 * kMiB), "punch");
  other.write_at(2 * kMiB, "later");
  expected.replace(100, 3 * kMiB, zeros(3 * kMiB)).replace(2 * kMiB, 5, "later");
  expect_everywhere("f", expected);
  EXPECT_LT(status_of(global() / "f").st_blocks * S_BLKSIZE, 2 * kMiB);
}

TEST_F(DataTest, CopyFileRangeCopiesAnotherNodesUndrainedBytes) {
  const std::string data = pattern(1, 2 * kMiB);
  write_file(on(0) / "source", data);
  const File source(on(1) / "source", O_RDONLY);
  const File copy = File::create(on(1) / "copy");
  off_t from = 100;
  off_t to = 7;
  while (checked(copy_file_range(source.fd(), &from, copy.fd(), &to, kMiB, 0), "copy") > 0) {
  }
  patch_file(on(0) / "source", 200, "changed after the copy");
  expect_everywhere("copy", zeros(7) + data.substr(100));
}

TEST_F(DataTest, DirectIoReadsAndWrites) {
  alignas(kPage) std::array<char, 2 * kPage> buffer{};
  const std::string data = pattern(1, buffer.size());
  data.copy(buffer.data(), buffer.size());
  const File writer(on(0) / "f", O_WRONLY | O_CREAT | O_DIRECT);
  writer.write({buffer.data(), buffer.size()});
  buffer.fill(0);
  const File reader(on(1) / "f", O_RDONLY | O_DIRECT);
  ASSERT_EQ(read(reader.fd(), buffer.data(), buffer.size()), std::ssize(buffer));
  EXPECT_TRUE(same_bytes({buffer.data(), buffer.size()}, data));
  expect_everywhere("f", data);
}

TEST_F(DataTest, VectoredWritesLandInOrder) {
  std::string first = pattern(1, 1000);
  std::string second = pattern(2, 5000);
  const std::array pieces = {iovec{first.data(), first.size()},
                             iovec{second.data(), second.size()}};
  const File file = File::create(on(0) / "f");
  ASSERT_EQ(pwritev(file.fd(), pieces.data(), pieces.size(), 4000), 6000);
  expect_everywhere("f", zeros(4000) + first + second);
}

TEST_F(DataTest, StatfsDescribesGlobal) {
  struct statvfs mount {};
  struct statvfs real {};
  checked(statvfs(on(0).c_str(), &mount), "statvfs");
  checked(statvfs(global().c_str(), &real), "statvfs");
  EXPECT_EQ(mount.f_blocks * mount.f_frsize, real.f_blocks * real.f_frsize);
  EXPECT_EQ(mount.f_namemax, real.f_namemax);
  EXPECT_GT(mount.f_bavail, 0);
}

TEST_F(DataTest, AProgramRunsOnOneNodeAsSoonAsAnotherHasWrittenIt) {
  for (const auto& [program, status] : {std::pair("/bin/true", 0), std::pair("/bin/false", 1)}) {
    write_file(on(0) / "program", read_file(program));
    fs::permissions(on(0) / "program", fs::perms::owner_all);
    for (int node = 0; node < kNodes; ++node) {
      EXPECT_TRUE(exited_with(run({{on(node) / "program"}}), status)) << program;
    }
  }
}

class AppendTest : public FilesystemTest {
 protected:
  static constexpr int kLines = 300;

  static std::string line(int node, int number) {
    return fmt::format("{} {} {}\n", node, number, std::string(number * 37 % 6000, 'x'));
  }

  // Every line whole and present once, and each node's in its own order.
  void expect_all_lines() const {
    const std::string log = read_file(on(0) / "log");
    std::array<int, kNodes> next{};
    std::istringstream lines(log);
    for (std::string text; std::getline(lines, text);) {
      const int node = text.empty() ? -1 : text[0] - '0';
      ASSERT_TRUE(node >= 0 && node < kNodes) << "a torn line: " << text.substr(0, 20);
      ASSERT_TRUE(same_bytes(text + "\n", line(node, next[node]++)));
    }
    for (const int count : next) EXPECT_EQ(count, kLines);
    expect_everywhere("log", log);
  }
};

TEST_F(AppendTest, NodesThatHoldALogOpenLoseNoLine) {
  in_parallel(kNodes, [&](int node) {
    const File log(on(node) / "log", O_WRONLY | O_CREAT | O_APPEND);
    for (int number = 0; number < kLines; ++number) log.write(line(node, number));
  });
  expect_all_lines();
}

TEST_F(AppendTest, NodesThatReopenALogLoseNoLineWhileItDrains) {
  job().resume();
  in_parallel(kNodes, [&](int node) {
    for (int number = 0; number < kLines; ++number)
      append_file(on(node) / "log", line(node, number));
  });
  expect_all_lines();
}

TEST_F(AppendTest, AnAppendFollowsOtherNodesWritesAndTruncations) {
  write_file(global() / "f", "old");
  const File appender(on(0) / "f", O_WRONLY | O_APPEND);
  const File writer(on(1) / "f", O_WRONLY);
  appender.write("A");
  writer.write_at(4, "www");
  appender.write("B");
  EXPECT_TRUE(holds(on(2) / "f", "oldAwwwB"));
  writer.truncate(2);
  appender.write("C");
  expect_everywhere("f", "olC");
}

TEST_F(AppendTest, AppendModeCanBeSetOnAnOpenFile) {
  const File file = File::create(on(0) / "f");
  checked(fcntl(file.fd(), F_SETFL, O_APPEND), "F_SETFL");
  append_file(on(1) / "f", "theirs ");
  file.write("mine");
  expect_everywhere("f", "theirs mine");
}

}  // namespace
}  // namespace warren::testing

// Calls that the library takes, mixed with those that go through the mount.

#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/sendfile.h>
#include <sys/syscall.h>

#include <random>

#include "preload_test.h"

namespace warren::testing {
namespace {

// Makes the same calls on a file of the job and on a plain one, and compares every answer.
class Twins {
 public:
  Twins(const Path& here, const Path& there, const Path& plain, uint64_t seed)
      : paths_{here, plain},
        other_paths_{there, plain},
        files_{File::create(here), File::create(plain)},
        random_(seed) {}

  void step() {
    const uint64_t choice = random_() % 1000;
    const off_t offset = below(kMiB);
    const off_t size = 1 + below(random_() % 20 == 0 ? 200 * kKiB : 3000);
    const std::string bytes = pattern(random_(), size);
    for (size_t twin = 0; twin < 2; ++twin) {
      answers_.at(twin) = choice < 970 ? common_call(twin, choice, offset, bytes)
                                       : rare_call(twin, choice - 970, offset, bytes);
    }
    ASSERT_TRUE(same_bytes(answers_[0], answers_[1])) << "call " << choice << " at " << offset;
  }

 private:
  off_t below(off_t limit) { return static_cast<off_t>(random_() % limit); }

  std::string common_call(size_t twin, uint64_t choice, off_t offset, std::string bytes) {
    const File& file = files_.at(twin);
    if (choice < 300) {
      file.write_at(offset, bytes);
    } else if (choice < 500) {
      file.write(bytes);
    } else if (choice < 750) {
      return file.read_at(offset, std::ssize(bytes));
    } else if (choice < 900) {
      bytes.resize(checked(read(file.fd(), bytes.data(), bytes.size()), "read"));
      return bytes;
    } else if (choice < 930) {
      checked(lseek(file.fd(), offset, SEEK_SET), "lseek");
    } else if (choice < 950) {
      // As a static program does it.
      checked(syscall(SYS_pwrite64, file.fd(), bytes.data(), bytes.size(), offset), "pwrite");
    } else {
      return std::to_string(file.status().st_size);
    }
    return std::to_string(lseek(file.fd(), 0, SEEK_CUR));
  }

  std::string rare_call(size_t twin, uint64_t choice, off_t offset, const std::string& bytes) {
    const File& file = files_.at(twin);
    switch (choice % 10) {
      case 0:
        file.truncate(offset);
        break;
      case 1:
        checked(fallocate(file.fd(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, offset,
                          std::ssize(bytes)),
                "fallocate");
        break;
      case 2:
        checked(close(dup(file.fd())), "close");
        break;
      case 3:
        append_file(paths_.at(twin), bytes);
        break;
      case 4:
        patch_file(other_paths_.at(twin), offset, bytes);
        break;
      case 5:
        return read_file(other_paths_.at(twin));
      case 6:
        return std::to_string(lseek(file.fd(), 0, SEEK_END));
      case 7:
        file.sync();
        break;
      default:
        patch_file(paths_.at(twin), offset, bytes);
    }
    return {};
  }

  std::array<Path, 2> paths_;
  std::array<Path, 2> other_paths_;
  std::array<File, 2> files_;
  std::array<std::string, 2> answers_;
  std::mt19937_64 random_;
};

TEST_F(PreloadTest, RandomCallsAgreeWithAPlainFile) {
  start({.nodes = 2, .mount_options = {"--capacity", "16M"}});
  for (uint64_t seed = 1; seed <= 3; ++seed) {
    SCOPED_TRACE(seed);
    const std::string name = std::to_string(seed);
    const Path plain = global().parent_path() / name;
    {
      Twins twins(on(0) / name, on(1) / name, plain, seed);
      for (int step = 0; step < 5000; ++step) ASSERT_NO_FATAL_FAILURE(twins.step());
    }
    expect_on_other_node_and_global(name, read_file(plain));
  }
}

TEST_F(PreloadTest, AMappingSeesWritesFromBeforeAndAfterIt) {
  start({.nodes = 2});
  File file = File::create(on(0) / "f");
  write_past_kernel(file, pattern(1, kWorthAsking));
  {
    // The kernel has not been told the size, and would answer with SIGBUS.
    const Mapping mapping = Mapping::shared(file, 2 * kWorthAsking);
    EXPECT_TRUE(same_bytes(mapping.bytes().substr(0, kWorthAsking), pattern(1, kWorthAsking)));
    for (int i = 0; i < 16; ++i) file.write_at(0, pattern(2, 2 * kWorthAsking));
    EXPECT_TRUE(same_bytes(mapping.bytes(), pattern(2, 2 * kWorthAsking)));
    mapping.store(5, "stored");
    EXPECT_EQ(file.read_at(0, kWorthAsking).substr(5, 6), "stored");
  }
  file.close();
  expect_on_other_node_and_global("f", pattern(2, 2 * kWorthAsking).replace(5, 6, "stored"));
}

TEST_F(PreloadTest, CopiesInTheKernelSeeTheWholeFile) {
  start({.nodes = 1});
  const std::string bytes = pattern(1, kWorthAsking);
  for (const bool sends : {false, true}) {
    const File from = File::create(on(0) / (sends ? "sent" : "copied"));
    const File to = File::create(on(0) / "copy");
    write_past_kernel(from, bytes);
    EXPECT_EQ(sends ? sendfile(to.fd(), from.fd(), nullptr, kMiB)
                    : copy_file_range(from.fd(), nullptr, to.fd(), nullptr, kMiB, 0),
              kWorthAsking);
    EXPECT_TRUE(holds(on(0) / "copy", bytes));
  }
}

TEST_F(PreloadTest, AppendingCanBeTurnedOnLater) {
  start({.nodes = 2});
  File file = File::create(on(0) / "f");
  write_past_kernel(file, pattern(1, kWorthAsking));
  checked(fcntl(file.fd(), F_SETFL, O_APPEND), "fcntl");
  file.write(pattern(2, kMiB));
  file.close();
  expect_on_other_node_and_global("f", pattern(1, kWorthAsking) + pattern(2, kMiB));
}

TEST_F(PreloadTest, StdioAndPlainWritesShareThePosition) {
  start({.nodes = 2});
  FILE* stream = fopen((on(0) / "f").c_str(), "w");
  ASSERT_NE(stream, nullptr);
  std::string expected;
  for (int i = 0; i < 200; ++i) {
    const std::string bytes = pattern(i, 5000);
    EXPECT_EQ(i % 3 == 0 ? fwrite(bytes.data(), 1, bytes.size(), stream)
                         : write(fileno(stream), bytes.data(), bytes.size()),
              bytes.size());
    EXPECT_EQ(fflush(stream), 0);
    expected += bytes;
  }
  EXPECT_EQ(fclose(stream), 0);
  expect_on_other_node_and_global("f", expected);
}

// Bytes meant for one file must never reach the one that had the number before.
TEST_F(PreloadTest, ANumberThatIsReusedBehindTheLibrarysBackMeansTheNewFile) {
  start({.nodes = 2});
  const File file = File::create(on(0) / "f");
  const File plain = File::create(global().parent_path() / "plain");
  write_past_kernel(file, pattern(1, kWorthAsking));
  checked(syscall(SYS_dup3, plain.fd(), file.fd(), 0), "dup3");
  file.write_at(0, "for the plain file");
  EXPECT_EQ(plain.read_all(), "for the plain file");
  expect_on_other_node_and_global("f", pattern(1, kWorthAsking));
}

TEST_F(PreloadTest, WhatTheKernelWouldRefuseIsRefused) {
  start({.nodes = 1, .paused = true});
  std::string bytes = pattern(1, kMiB);
  write_file(on(0) / "f", bytes);
  EXPECT_EQ(error_of(pwrite(File(on(0) / "f", O_RDONLY).fd(), bytes.data(), kMiB, 0)), EBADF);
  const File file(on(0) / "f", O_WRONLY);
  EXPECT_EQ(error_of(pread(file.fd(), bytes.data(), kMiB, 0)), EBADF);
  EXPECT_EQ(error_of(pwrite(file.fd(), bytes.data(), kMiB, -1)), EINVAL);
  checked(lseek(file.fd(), INT64_MAX / 2, SEEK_SET), "lseek");
  EXPECT_EQ(error_of(write(file.fd(), bytes.data(), kMiB)), EFBIG);
  EXPECT_EQ(lseek(file.fd(), 0, SEEK_CUR), INT64_MAX / 2);

  Process limited([&] {
    const rlimit limit{kPage, kPage};
    checked(setrlimit(RLIMIT_FSIZE, &limit), "setrlimit");
    File(on(0) / "f", O_WRONLY).write_at(kMiB, bytes);
  });
  EXPECT_TRUE(exited_with(limited.wait(), kSignalled + SIGXFSZ));
}

}  // namespace
}  // namespace warren::testing

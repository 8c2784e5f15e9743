// Faults that users reported against similar systems; each comment names the report.

#include <algorithm>
#include <cstdio>

#include "support/fixtures.h"

namespace warren::testing {
namespace {

using FieldCaseTest = FilesystemTest;

// rclone 4293
TEST_F(FieldCaseTest, ARenameOverAFreshEmptyFileKeepsTheData) {
  write_file(on(0) / "t", "data");
  write_file(on(0) / "f", "");
  fs::rename(on(0) / "t", on(0) / "f");
  expect_everywhere("f", "data");
  EXPECT_EQ(list(global()), Names{"f"});
}

// rclone 8082
TEST_F(FieldCaseTest, AFileHeldOpenIsListedAndCanBeRenamed) {
  File file = File::create(on(0) / "t");
  file.write("first ");
  // An outside change that shows through proves that every cache has timed out.
  ASSERT_FALSE(present(on(0) / "outside"));
  write_file(global() / "outside", "");
  await("the caches to time out", [&] { return present(on(0) / "outside"); });
  EXPECT_EQ(list(on(0)), (Names{"outside", "t"}));
  EXPECT_EQ(list(on(1)), (Names{"outside", "t"}));
  fs::rename(on(0) / "t", on(0) / "f");
  file.write("second");
  file.close();
  expect_everywhere("f", "first second");
  EXPECT_FALSE(present(global() / "t"));
}

// UnifyFS 560
TEST_F(FieldCaseTest, AReadSpansTwoNodesWrites) {
  const File a = File::create(on(0) / "f");
  const File b(on(1) / "f", O_WRONLY);
  a.write_at(0, std::string(100, 'a'));
  b.write_at(100, std::string(100, 'b'));
  EXPECT_EQ(a.read_at(95, 12), "aaaaabbbbbbb");
}

// UnifyFS 547
TEST_F(FieldCaseTest, LockedChangesToOnePageBothSurvive) {
  write_file(on(0) / "f", zeros(kPage));
  in_parallel(2, [&](int node) {
    const File file(on(node) / "f", O_RDWR);
    struct flock range = {.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_len = kPage};
    checked(fcntl(file.fd(), F_OFD_SETLKW, &range), "lock");
    file.write_at(0, file.read_all().replace(node, 1, std::to_string(node)));
    range.l_type = F_UNLCK;
    checked(fcntl(file.fd(), F_OFD_SETLK, &range), "unlock");
  });
  expect_everywhere("f", "01" + zeros(kPage - 2));
}

// ROMIO on BeeGFS
TEST_F(FieldCaseTest, AnUnsyncedByteSurvivesAnotherNodeRewritingItsPage) {
  write_file(global() / "f", zeros(kPage));
  const File a(on(0) / "f", O_WRONLY);
  const File b(on(1) / "f", O_RDWR);
  a.write_at(1, "a");
  b.write_at(0, b.read_all().replace(0, 1, "b"));
  expect_everywhere("f", "ba" + zeros(kPage - 2));
}

// UnifyFS 540
TEST_F(FieldCaseTest, ALargeSharedFileIsNeverShort) {
  constexpr off_t kShare = 16 * kMiB;
  const std::string data = pattern(1, 4 * kShare);
  in_parallel(4, [&](int writer) {
    File(on(writer % kNodes) / "f", O_WRONLY | O_CREAT)
        .write_at(writer * kShare, std::string_view(data).substr(writer * kShare, kShare));
  });
  job().drain();
  EXPECT_TRUE(holds(global() / "f", data));
}

// UnifyFS 580
TEST_F(FieldCaseTest, AFileExtendedElsewhereReadsAsZeros) {
  const File a = File::create(on(0) / "f");
  const File b(on(1) / "f", O_RDONLY);
  EXPECT_EQ(b.read_all(), "");
  a.truncate(5000);
  EXPECT_TRUE(same_bytes(b.read_all(), zeros(5000)));
}

// PLFS 63
TEST_F(FieldCaseTest, OpeningWithTruncDropsAnotherNodesBytes) {
  const File b = File::create(on(1) / "f");
  b.write(pattern(1, 8 * kKiB));
  write_file(on(0) / "f", "ab");
  EXPECT_EQ(b.status().st_size, 2);
  expect_everywhere("f", "ab");
}

// JuiceFS 6323
TEST_F(FieldCaseTest, AnEarlierStatDoesNotHideAnAppend) {
  write_file(global() / "f", "one ");
  ASSERT_EQ(status_of(on(1) / "f").st_size, 4);
  append_file(on(0) / "f", "two");
  EXPECT_TRUE(holds(on(1) / "f", "one two"));
}

// safetensors 195
TEST_F(FieldCaseTest, AFileJustWrittenCanBeMappedSharedAndChanged) {
  std::string data = pattern(1, 3 * kPage + 1);
  const File file = File::create(on(0) / "f");
  file.write(data);
  const Mapping mapping = Mapping::shared(file, std::ssize(data));
  EXPECT_TRUE(same_bytes(mapping.bytes(), data));
  mapping.store(kPage - 2, "store");
  mapping.sync();
  expect_everywhere("f", data.replace(kPage - 2, 5, "store"));
}

// transformers 28015
TEST_F(FieldCaseTest, OfTwoNodesRenamingOneDirectoryOneWins) {
  for (int round = 0; round < 20; ++round) {
    const std::string final_name = std::to_string(round);
    fs::create_directory(on(0) / "tmp");
    write_file(on(1) / "tmp/weights", "whole");
    std::vector<int> errors(2);
    in_parallel(2, [&](int node) {
      errors[node] = error_of(rename((on(node) / "tmp").c_str(), (on(node) / final_name).c_str()));
    });
    std::ranges::sort(errors);
    ASSERT_EQ(errors, (std::vector{0, ENOENT}));
    ASSERT_TRUE(holds(on(2) / final_name / "weights", "whole"));
  }
}

}  // namespace
}  // namespace warren::testing

// Stores to a shared mapping leave by msync or munmap, and are seen from the next open.

#include <sys/mman.h>

#include "support/fixtures.h"

namespace warren::testing {
namespace {

using MappingTest = FilesystemTest;

TEST_F(MappingTest, ReadOnlyMappingsShowUndrainedData) {
  const std::string data = pattern(1, kMiB + 5);
  write_file(on(0) / "f", data);
  for (const int sharing : {MAP_SHARED, MAP_PRIVATE}) {
    const File file(on(1) / "f", O_RDONLY);
    EXPECT_TRUE(same_bytes(Mapping(file, std::ssize(data), PROT_READ, sharing).bytes(), data));
  }
}

TEST_F(MappingTest, StoresToAPrivateMappingGoNowhere) {
  write_file(on(0) / "f", "original");
  const File file(on(1) / "f", O_RDWR);
  Mapping(file, 8, PROT_READ | PROT_WRITE, MAP_PRIVATE).store(0, "scribble");
  expect_everywhere("f", "original");
}

TEST_F(MappingTest, StoresLeaveByMunmapAfterTheFileIsClosed) {
  write_file(global() / "f", "0123456789");
  {
    File file(on(0) / "f", O_RDWR);
    const Mapping mapping = Mapping::shared(file, 10);
    file.close();
    mapping.store(2, "xx");
  }
  expect_everywhere("f", "01xx456789");
}

TEST_F(MappingTest, EachMsyncSendsTheStoresSinceTheLast) {
  write_file(on(0) / "f", "aaaa");
  const File file(on(0) / "f", O_RDWR);
  const Mapping mapping = Mapping::shared(file, 4);
  for (const char* value : {"bbbb", "aaaa"}) {
    mapping.store(0, value);
    mapping.sync();
    EXPECT_TRUE(holds(on(1) / "f", value));
    EXPECT_TRUE(holds(global() / "f", value));
  }
}

// Each kernel sends its whole page back, with stale copies of the neighbours' bytes.
TEST_F(MappingTest, NodesThatStoreToOnePageKeepAllTheirBytesZerosIncluded) {
  const std::string original = pattern(1, 2 * kPage);
  write_file(global() / "f", original);
  std::string expected = original;
  {
    const Mapping first = Mapping::shared(File(on(0) / "f", O_RDWR), 2 * kPage);
    const Mapping second = Mapping::shared(File(on(1) / "f", O_RDWR), 2 * kPage);
    const Mapping third = Mapping::shared(File(on(2) / "f", O_RDWR), 2 * kPage);
    const std::vector mappings = {&first, &second, &third};
    for (const Mapping* mapping : mappings) ASSERT_TRUE(same_bytes(mapping->bytes(), original));
    for (off_t piece = 0; piece < 1000; ++piece) {
      const std::string bytes = piece % 2 == 0 ? zeros(7) : pattern(piece, 7);
      mappings[piece % kNodes]->store(piece * 7, bytes);
      expected.replace(piece * 7, 7, bytes);
    }
  }
  expect_everywhere("f", expected);
}

TEST_F(MappingTest, AStoreDoesNotUndoAnotherNodesWriteToThePage) {
  write_file(on(0) / "f", "..........");
  {
    const Mapping mapping = Mapping::shared(File(on(0) / "f", O_RDWR), 10);
    mapping.store(0, "m");
    patch_file(on(1) / "f", 5, "w");
    mapping.store(9, "m");
  }
  expect_everywhere("f", "m....w...m");
}

TEST_F(MappingTest, StoresAndWritesMixOnOneNode) {
  const File file = File::create(on(0) / "f");
  file.write("..........");
  {
    const Mapping mapping = Mapping::shared(file, 10);
    mapping.store(0, "m");
    file.write_at(5, "w");
    EXPECT_EQ(mapping.bytes(), "m....w....");
    mapping.store(9, "m");
    EXPECT_EQ(file.read_all(), "m....w...m");
  }
  expect_everywhere("f", "m....w...m");
}

TEST_F(MappingTest, ASparseFileIsFilledThroughMappings) {
  constexpr off_t kShare = kMiB + 100;
  File::create(on(0) / "f").truncate(kNodes * kShare);
  in_parallel(kNodes, [&](int node) {
    Mapping::shared(File(on(node) / "f", O_RDWR), kNodes * kShare)
        .store(node * kShare, pattern(node, kShare));
  });
  expect_everywhere("f", pattern(0, kShare) + pattern(1, kShare) + pattern(2, kShare));
}

TEST_F(MappingTest, ANewMappingSeesWhatChangedSinceTheLast) {
  write_file(on(0) / "f", "first");
  EXPECT_EQ(Mapping::shared(File(on(1) / "f", O_RDWR), 5).bytes(), "first");
  patch_file(on(0) / "f", 0, "later");
  EXPECT_EQ(Mapping::shared(File(on(1) / "f", O_RDWR), 5).bytes(), "later");
}

}  // namespace
}  // namespace warren::testing

#include "common/nfs_generation.h"

#include <absl/strings/escaping.h>
#include <gtest/gtest.h>

namespace warren {
namespace {

uint32_t generation_of(const char* hexadecimal, uint64_t inode) {
  return generation_in(absl::HexStringToBytes(hexadecimal), inode);
}

// With `subtree_check`, a handle also names the file's directory.
TEST(NfsGenerationTest, IsTheSameWhereverTheFileIs) {
  EXPECT_EQ(generation_of("01000101000000000c00000078563412", 12), 0x12345678);
  EXPECT_EQ(generation_of("01000102000000000c000000785634120200000000000000", 12), 0x12345678);
}

TEST(NfsGenerationTest, FollowsALongInodeNumber) {
  EXPECT_EQ(generation_of("0100068100112233445566778899aabbccddeeff0c0000000100000007000000",
                          0x10000000c),
            7);
}

TEST(NfsGenerationTest, IsUnknownInAnyOtherHandle) {
  for (const char* handle :
       {"", "01000101", "01000101000000000c000000", "01000101000000000d00000078563412",
        "02000101000000000c00000078563412", "0100ff01000000000c00000078563412",
        "0100014d000000000c00000078563412"}) {
    EXPECT_EQ(generation_of(handle, 12), 0) << handle;
  }
}

}  // namespace
}  // namespace warren

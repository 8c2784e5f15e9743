// Of two writes to the same bytes the later wins, with nothing but a barrier between them.

#include <fmt/core.h>
#include <sched.h>

#include <array>
#include <random>

#include "support/fixtures.h"

namespace warren::testing {
namespace {

// Moves the calling process's monotonic clocks: the coordinator's lies between the nodes'.
void skew_clocks(int host) {
  constexpr std::array kOffsets = {"7200 0", "0 0", "3600 300000", "3600 0"};
  checked(unshare(CLONE_NEWTIME), "unshare");
  File("/proc/self/timens_offsets", O_WRONLY)
      .write(fmt::format("monotonic {0}\nboottime {0}\n", kOffsets.at(host)));
  checked(setns(File("/proc/self/ns/time_for_children", O_RDONLY).fd(), CLONE_NEWTIME), "setns");
}

class LaterWriteTest : public JobTest {
 protected:
  // One thread writes through all the nodes, which is the shortest barrier there can be. Nothing
  // reads, syncs or closes until the end, so only the stamps can order the writes.
  void expect_later_writes_win() {
    constexpr off_t kSlot = 100;
    constexpr off_t kSlots = 600;
    std::vector<File> files;
    files.reserve(job().nodes());
    for (int node = 0; node < job().nodes(); ++node) {
      files.emplace_back(on(node) / "f", O_RDWR | O_CREAT);
    }
    std::mt19937 random(1);
    std::string expected;
    for (off_t slot = 0; slot < kSlots; ++slot) {
      std::string bytes;
      for (int overwrite = 0; overwrite < 3; ++overwrite) {
        bytes = pattern(random(), kSlot);
        files[random() % files.size()].write_at(slot * kSlot, bytes);
      }
      expected += bytes;
    }
    EXPECT_TRUE(same_bytes(files[0].read_all(), expected));
    files.clear();
    job().drain();
    EXPECT_TRUE(holds(global() / "f", expected));
  }
};

TEST_F(LaterWriteTest, WinsWithOneClock) {
  start();
  expect_later_writes_win();
}

TEST_F(LaterWriteTest, WinsWithSkewedClocks) {
  REQUIRE_ROOT("for time namespaces");
  start({.prepare_host = skew_clocks});
  ASSERT_TRUE(contains(read_file(proc_directory(job().node(0).pid()) / "timens_offsets"), "7200"));
  expect_later_writes_win();
}

TEST_F(LaterWriteTest, ATruncationIsOrderedWithWritesUnderSkewedClocks) {
  REQUIRE_ROOT("for time namespaces");
  start({.prepare_host = skew_clocks});
  const File ahead = File::create(on(0) / "f");
  const File behind(on(1) / "f", O_RDWR);
  ahead.write_at(0, "written before");
  behind.truncate(4);
  EXPECT_TRUE(holds(on(2) / "f", "writ"));
  ahead.truncate(0);
  behind.write_at(0, "after");
  job().drain();
  EXPECT_TRUE(holds(global() / "f", "after"));
}

}  // namespace
}  // namespace warren::testing

// A full stage means slow, never wrong; and a node asks little of its host.

#include <sys/syscall.h>

#include <algorithm>
#include <csignal>
#include <thread>

#include "support/fixtures.h"
#include "support/interleave.h"

namespace warren::testing {
namespace {

void write_blocks(const File& file, int mebibytes) {
  for (int block = 0; block < mebibytes; ++block) file.write_at(block * kMiB, pattern(block, kMiB));
}

Verdict holds_blocks(const Path& path, int mebibytes) {
  const File file(path, O_RDONLY);
  for (int block = 0; block < mebibytes; ++block) {
    Verdict same = same_bytes(file.read_at(block * kMiB, kMiB), pattern(block, kMiB));
    if (!same) return same << " in block " << block << " of " << path;
  }
  return Verdict(file.status().st_size == mebibytes * kMiB) << path << " is too long";
}

class CapacityTest : public JobTest {
 protected:
  static constexpr int kCapacityMiB = 8;

  void start_small(JobOptions options) {
    options.mount_options =
        options.mount_options + Arguments{"--capacity", std::to_string(kCapacityMiB) + "M"};
    start(std::move(options));
  }

  void expect_within_capacity(const std::function<void()>& work) {
    off_t peak = 0;
    Observer sampler([&] {
      for (int node = 0; node < job().nodes(); ++node) {
        peak = std::max(peak, disk_use(job().stage(node)));
      }
    });
    work();
    job().drain();
    sampler.stop();
    EXPECT_GT(peak, 0) << "the samples missed the stage";
    EXPECT_LE(peak, kCapacityMiB * kMiB);
  }
};

// Reported against rclone (6005).
TEST_F(CapacityTest, AFileTenTimesTheCapacityIsWrittenWithinIt) {
  start_small({.nodes = 2});
  expect_within_capacity([&] {
    write_blocks(File::create(on(0) / "f"), 10 * kCapacityMiB);
    EXPECT_TRUE(holds_blocks(on(1) / "f", 10 * kCapacityMiB));
  });
  EXPECT_TRUE(holds_blocks(global() / "f", 10 * kCapacityMiB));
}

TEST_F(CapacityTest, AFullStageDrainsDespiteThePause) {
  start_small({.nodes = 1, .paused = true});
  expect_within_capacity([&] { write_blocks(File::create(on(0) / "f"), 4 * kCapacityMiB); });
  EXPECT_TRUE(holds_blocks(global() / "f", 4 * kCapacityMiB));
}

// Each owner needs the others' fragments while every stage is full.
TEST_F(CapacityTest, NodesThatSharePagesAllOverflowTogether) {
  start_small({.nodes = 4});
  const Records records = {.size = 3001, .count = 40'000};
  expect_within_capacity([&] { records.write("rdwr", on_every_node(job(), "f")); });
  EXPECT_EQ(records.wrong_bytes(global() / "f"), 0);
}

TEST_F(CapacityTest, RewritingTheSameBytesDoesNotFillTheStageForGood) {
  start_small({.nodes = 1});
  constexpr int kRounds = 5 * kCapacityMiB;
  expect_within_capacity([&] {
    const File file = File::create(on(0) / "f");
    for (int round = 1; round <= kRounds; ++round) file.write_at(0, pattern(round, kMiB));
  });
  EXPECT_TRUE(holds(global() / "f", pattern(kRounds, kMiB)));
}

TEST_F(CapacityTest, AnUnlinkedFileMayOutgrowTheStage) {
  start_small({.nodes = 1});
  expect_within_capacity([&] {
    const File file = File::create(on(0) / "scratch");
    fs::remove(on(0) / "scratch");
    write_blocks(file, 4 * kCapacityMiB);
    EXPECT_TRUE(same_bytes(file.read_at(kMiB, kMiB), pattern(1, kMiB)));
  });
  job().finish();
  EXPECT_EQ(list(global()), Names{});
}

TEST_F(CapacityTest, ManySmallFilesOverflowTheStage) {
  start_small({.nodes = 1});
  constexpr int kFiles = 500;
  expect_within_capacity([&] {
    for (int i = 0; i < kFiles; ++i) write_file(on(0) / std::to_string(i), pattern(i, 50'000));
  });
  for (int i = 0; i < kFiles; ++i) {
    ASSERT_TRUE(holds(global() / std::to_string(i), pattern(i, 50'000)));
  }
}

TEST_F(CapacityTest, AThrottledWriterCanBeKilledAndTheNodeStillAnswers) {
  write_file(global() / "other", "readable");
  start_small({.nodes = 1, .mount_options = {"--drain-rate", "1K"}});
  Process writer([&] { write_blocks(File::create(on(0) / "f"), 100 * kCapacityMiB); });
  // Throttled: the stage is well filled and takes nothing more between two looks.
  int64_t used = 0;
  await("a full stage", [&] {
    const int64_t before = std::exchange(used, job().status().stage.used_bytes);
    return used == before && used > kCapacityMiB * kMiB / 4;
  });
  writer.await_blocked_in(SYS_pwrite64);
  EXPECT_TRUE(holds(on(0) / "other", "readable"));
  EXPECT_TRUE(exited_with(writer.stop(SIGKILL), kSignalled + SIGKILL));
  job().kill();
}

// Reported against JuiceFS (7558): a file starved by the stream of files behind it.
TEST_F(CapacityTest, AFileDrainsWhileLaterFilesKeepTheStageFull) {
  start_small({.nodes = 1, .mount_options = {"--drain-rate", "8M"}});
  const std::string data = pattern(1, 2 * kMiB);
  write_file(on(0) / "first", data);
  int files = 0;
  EXPECT_TRUE(eventually([&] {
    write_file(on(0) / std::to_string(++files), data);
    return present(global() / "first");
  }));
  EXPECT_TRUE(holds(global() / "first", data));
}

using FootprintTest = JobTest;

TEST_F(FootprintTest, ANodeUsesUnder100MiBBesideItsStage) {
  start({.nodes = 2, .mount_options = {"--capacity", "128M"}});
  int64_t peak_kib = 0;
  Observer sampler([&] {
    // The stage is mapped from files, so it does not count as anonymous memory.
    peak_kib =
        std::max(peak_kib, status_field(proc_directory(job().node(0).pid()) / "status", "RssAnon"));
  });
  write_blocks(File::create(on(0) / "large"), 256);
  EXPECT_TRUE(holds_blocks(on(1) / "large", 256));
  Records{.size = 1000, .count = 100'000}.write("rdwr", on_every_node(job(), "shared"));
  job().drain();
  sampler.stop();
  EXPECT_GT(peak_kib, 0);
  EXPECT_LT(peak_kib * kKiB, 100 * kMiB);
}

// Sleeping and being preempted both count, so neither polling nor spinning escapes.
int64_t context_switches(pid_t pid) {
  int64_t switches = 0;
  for (const auto& thread : fs::directory_iterator(proc_directory(pid) / "task")) {
    for (const char* kind : {"voluntary_ctxt_switches", "nonvoluntary_ctxt_switches"}) {
      switches += status_field(thread.path() / "status", kind);
    }
  }
  return switches;
}

bool has_a_running_thread(pid_t pid) {
  const fs::directory_iterator threads(proc_directory(pid) / "task");
  return std::any_of(begin(threads), end(threads), [](const auto& thread) -> bool {
    return contains(read_file(thread.path() / "status"), "State:\tR");
  });
}

TEST_F(FootprintTest, AnIdleJobSleeps) {
  constexpr Seconds kWindow(2);
  constexpr int kHeartbeatSwitches = 20;
  start({.nodes = 2});
  Records{.size = 3001, .count = 1000}.write("rdwr", on_every_node(job(), "f"));
  job().drain();
  for (const pid_t pid : {job().node(0).pid(), job().coordinator().pid()}) {
    int64_t switches = 0;
    const auto quiet_window = [&] {
      const int64_t before = context_switches(pid);
      std::this_thread::sleep_for(kWindow);
      switches = context_switches(pid) - before;
      return switches <= kHeartbeatSwitches && !has_a_running_thread(pid);
    };
    EXPECT_TRUE(eventually(quiet_window, 5 * kWindow))
        << switches << " context switches in " << kWindow.count() << " s";
  }
}

}  // namespace
}  // namespace warren::testing

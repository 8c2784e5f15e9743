// Writers are throttled so that the backlog fits in the time that the job has left.

#include <cstdlib>
#include <ctime>

#include "faults/fault_test.h"

namespace warren::testing {
namespace {

class DeadlineTest : public FaultTest {
 protected:
  // The stage could hold several times what any of these tests allows.
  static Arguments draining_at(const std::string& rate) {
    return {"--capacity", "128M", "--drain-rate", rate};
  }

  static void write_without_end(const Path& path) {
    const File file = File::create(path);
    for (const std::string block = pattern(1, 64 * kKiB);;) file.write(block);
  }

  // Watches a writer that never stops, for as long as `span` takes to drain.
  void expect_backlog_within(off_t limit, off_t span) {
    Process writer([&] { write_without_end(on(0) / "f"); });
    const Status last = await_status("the drain to get on", [&](const Status& status) {
      return status.backlog_bytes > limit + kSlack || status.drained_bytes >= span;
    });
    EXPECT_LE(last.backlog_bytes, limit + kSlack);
    EXPECT_TRUE(writer.running()) << writer.err();
    job().kill();
  }

  // What is on its way to global, and the error of a measured rate.
  static constexpr off_t kSlack = 8 * kMiB;
};

TEST_F(DeadlineTest, TheBacklogFitsInTheTimeLeft) {
  start({.nodes = 1, .mount_options = draining_at("1M") + Arguments{"--deadline", "15"}});
  expect_backlog_within(15 * kMiB, 5 * kMiB);
}

TEST_F(DeadlineTest, TheSchedulersEndTimeIsTheDefault) {
  start({.nodes = 1, .mount_options = draining_at("1M"), .prepare_host = [](int /*host*/) {
           setenv("SLURM_JOB_END_TIME", std::to_string(std::time(nullptr) + 15).c_str(), 1);
         }});
  expect_backlog_within(15 * kMiB, 5 * kMiB);
}

// A site's default must not outlast the job.
TEST_F(DeadlineTest, ALaterOneDoesNotPutOffTheSchedulersEndTime) {
  start({.nodes = 1,
         .mount_options = draining_at("1M") + Arguments{"--deadline", "86400"},
         .prepare_host = [](int /*host*/) {
           setenv("SLURM_JOB_END_TIME", std::to_string(std::time(nullptr) + 15).c_str(), 1);
         }});
  expect_backlog_within(15 * kMiB, 5 * kMiB);
}

TEST_F(DeadlineTest, WithoutOneTheBacklogIsWhatDrainsInTenMinutes) {
  start({.nodes = 1, .mount_options = {"--capacity", "1G", "--drain-rate", "512K"}});
  expect_backlog_within(600 * 512 * kKiB, 2 * kMiB);
}

TEST_F(DeadlineTest, ADistantOneLetsABurstThrough) {
  start({.nodes = 1, .mount_options = draining_at("256K") + Arguments{"--deadline", "3600"}});
  write_file(on(0) / "f", pattern(1, 48 * kMiB));
  EXPECT_GT(job().status().backlog_bytes, 24 * kMiB);
  job().kill();
}

// The scheduler may grant more time, or be slow to enforce its limit.
TEST_F(DeadlineTest, WritersGoOnAtTheDrainsPaceOnceItHasPassed) {
  const std::string data = pattern(1, 32 * kMiB);
  write_file(sandbox().root() / "input", data);
  const Outcome outcome = run(run_script(draining_at("4M") + Arguments{"--deadline", "1"}, R"(
    cp input "$WARREN_MOUNT/f"
    "$WARREN" status --json "$WARREN_MOUNT")"));
  ASSERT_TRUE(succeeded(outcome));
  EXPECT_LE(parse_status(outcome.out).backlog_bytes, kSlack);
  EXPECT_TRUE(holds(global() / "f", data));
}

}  // namespace
}  // namespace warren::testing

#include "support/fixtures.h"

#include <iostream>

namespace warren::testing {
namespace {

struct SharedJob {
  Sandbox sandbox;
  Job job{sandbox, {}};
  int tests = 0;
};

std::optional<SharedJob>& shared_job() {
  static std::optional<SharedJob> shared;
  return shared;
}

}  // namespace

Watchdog::Watchdog()
    : thread_(std::async(std::launch::async, [finished = finished_.get_future()] {
        if (finished.wait_for(2 * patience()) == std::future_status::ready) return;
        ADD_FAILURE() << "the test hung; killing its processes";
        kill_descendants();
        if (finished.wait_for(patience()) == std::future_status::ready) return;
        std::cout.flush();
        _exit(1);
      })) {}

JobTest::~JobTest() {
  if (job_ && HasFailure()) job_->print_logs();
}

void JobTest::TearDown() {
  if (job_ && !HasFailure()) job_->finish();
}

void FilesystemTest::TearDownTestSuite() {
  const Watchdog watchdog;
  if (!shared_job()) return;
  EXPECT_NO_THROW(job().finish());
  shared_job().reset();
}

FilesystemTest::~FilesystemTest() {
  if (!HasFailure() || !shared_job()) return;
  job().print_logs();
  shared_job().reset();  // One failure must not spread to the next test.
}

void FilesystemTest::SetUp() {
  if (!shared_job()) shared_job().emplace().job.start();
  directory_ = std::to_string(++shared_job()->tests);
  fs::create_directory(global());
  job().pause();
}

void FilesystemTest::TearDown() {
  if (HasFailure()) return;
  const Tree seen = snapshot(on(0));
  for (int node = 1; node < kNodes; ++node) {
    EXPECT_TRUE(same_tree(snapshot(on(node)), seen)) << "node " << node << " against node 0";
  }
  job().drain();
  EXPECT_TRUE(same_tree(snapshot(global()), seen)) << "global against the mount before the drain";
  EXPECT_TRUE(same_tree(snapshot(on(1)), seen)) << "the mount after the drain against before";
}

Job& FilesystemTest::job() { return shared_job().value().job; }

Path FilesystemTest::global() const { return shared_job().value().sandbox.global() / directory_; }

void FilesystemTest::expect_everywhere(const Path& file, std::string_view expected) const {
  for (int node = 0; node < kNodes; ++node) {
    EXPECT_EQ(status_of(on(node) / file).st_size, std::ssize(expected)) << "node " << node;
    EXPECT_TRUE(holds(on(node) / file, expected));
  }
  job().drain();
  EXPECT_TRUE(holds(global() / file, expected));
}

}  // namespace warren::testing

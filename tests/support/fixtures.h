// Fixtures for tests that drive the warren program from outside.
#pragma once

#include <gtest/gtest.h>
#include <unistd.h>

#include <future>
#include <optional>

#include "support/compare.h"
#include "support/files.h"
#include "support/job.h"
#include "support/process.h"
#include "support/sandbox.h"
#include "support/wait.h"

// A macro, because skipping returns from the test.
#define REQUIRE_ROOT(purpose) \
  if (geteuid() != 0) GTEST_SKIP() << "needs root " purpose

namespace warren::testing {

// Ends a hung test by killing its processes, which fails every call that is stuck on a mount.
class Watchdog {
 public:
  Watchdog();
  Watchdog(const Watchdog&) = delete;
  Watchdog& operator=(const Watchdog&) = delete;
  ~Watchdog() { finished_.set_value(); }

 private:
  std::promise<void> finished_;
  std::future<void> thread_;
};

// Each test has a sandbox, and may start a job in it. That job must end cleanly.
class JobTest : public ::testing::Test {
 protected:
  ~JobTest() override;
  void TearDown() override;

  Job& prepare(JobOptions options = {}) { return job_.emplace(sandbox_, std::move(options)); }
  void start(JobOptions options = {}) { prepare(std::move(options)).start(); }

  Job& job() { return job_.value(); }
  Path on(int node) { return job().mount(node); }
  [[nodiscard]] const Sandbox& sandbox() const { return sandbox_; }
  [[nodiscard]] const Path& global() const { return sandbox_.global(); }

 private:
  Watchdog watchdog_;
  Sandbox sandbox_;
  std::optional<Job> job_;
};

// The tests of a suite share one job, each in a directory of its own, and start with the drain
// paused. Whatever a test leaves must then look the same on every node, and on global once drained.
class FilesystemTest : public ::testing::Test {
 public:
  static void TearDownTestSuite();

 protected:
  static constexpr int kNodes = 3;

  ~FilesystemTest() override;
  void SetUp() override;
  void TearDown() override;

  static Job& job();
  [[nodiscard]] Path on(int node) const { return job().mount(node) / directory_; }
  [[nodiscard]] Path global() const;

  // Checks a file on every node, then drains and checks it on global.
  void expect_everywhere(const Path& file, std::string_view expected) const;

 private:
  Watchdog watchdog_;
  Path directory_;
};

}  // namespace warren::testing

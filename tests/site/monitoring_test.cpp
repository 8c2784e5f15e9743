// Each node's figures, in `status` and in `metrics`.

#include <fmt/format.h>

#include <csignal>
#include <nlohmann/json.hpp>

#include "support/fixtures.h"
#include "support/interleave.h"

namespace warren::testing {
namespace {

class MonitoringTest : public JobTest {
 protected:
  nlohmann::json figures_of(int node, int asked = 0) {
    const auto status =
        nlohmann::json::parse(must_run(warren_command({"status", "--json", on(asked)})));
    for (const auto& figures : status["nodes"]) {
      if (figures["name"] == node_name(node)) return figures;
    }
    throw std::runtime_error("the status lacks the node");
  }

  void await_obstacle(int node, const std::string& obstacle) {
    await("the obstacle " + obstacle, [&] { return figures_of(node)["blocked_by"] == obstacle; });
  }
};

TEST_F(MonitoringTest, EachNodeHasItsOwnAgeAndObstacle) {
  start({.nodes = 3, .paused = true});
  write_file(on(0) / "old", "data");
  await("the write to age", [&] { return figures_of(0)["oldest_seconds"] > 2.0; });
  write_file(on(1) / "new", "data");
  const double younger = figures_of(1)["oldest_seconds"];
  EXPECT_GT(figures_of(0)["oldest_seconds"], younger + 0.9);
  EXPECT_EQ(figures_of(1)["blocked_by"], "paused");
  EXPECT_TRUE(figures_of(1)["seconds_left"].is_null());
  EXPECT_EQ(figures_of(2)["blocked_by"], "");

  job().drain();
  EXPECT_EQ(figures_of(0)["oldest_seconds"], 0);
  EXPECT_EQ(figures_of(0)["blocked_by"], "");
}

TEST_F(MonitoringTest, TimeLeftFollowsFromTheRate) {
  start({.nodes = 1, .mount_options = {"--drain-rate", "16K"}});
  write_file(on(0) / "f", pattern(1, 16 * kMiB));
  await_obstacle(0, "rate-limit");
  const auto figures = figures_of(0);
  EXPECT_EQ(figures["bytes_per_second"], 16 * kKiB);
  EXPECT_DOUBLE_EQ(figures["seconds_left"], figures["backlog_bytes"].get<double>() / (16 * kKiB));
  EXPECT_TRUE(contains(must_run(warren_command({"status", on(0)})), "16.0 KiB/s  17 min"));
  File(on(0) / "f", O_WRONLY).sync();  // Which the limit does not hold back.
}

TEST_F(MonitoringTest, TheNodesContestedPagesAddUpAndSurviveARestart) {
  start({.nodes = 2});
  // Short records give each chunk one owner, and long ones each page.
  for (const int size : {3001, 47008}) {
    const Records records = {.size = size, .count = 200};
    const std::string name = std::to_string(size);
    must_run({records.command("rdwr") + Arguments{on(0) / name, on(1) / name}});
  }
  job().drain();
  job().coordinator().stop(SIGKILL);
  job().start_coordinator();
  const int64_t first = figures_of(0)["contested_pages"];
  const int64_t second = figures_of(1)["contested_pages"];
  EXPECT_GT(std::min(first, second), 0);
  EXPECT_EQ(first + second, job().status().contested_pages);
}

TEST_F(MonitoringTest, WatchRidesThroughARestartAndEndsWithTheNode) {
  start({.nodes = 1});
  Process watch(warren_command({"status", "--watch", on(0)}));
  watch.await_output("BLOCKED BY");
  job().node(0).stop(SIGKILL);
  await("a complaint", [&] { return !watch.err().empty(); });
  job().restart_node(0);
  job().pause();
  watch.await_output("(paused)");
  job().unmount(0);
  EXPECT_TRUE(succeeded(watch.wait()));
}

TEST_F(MonitoringTest, MetricsTellALivingNodeFromADeadOne) {
  start({.nodes = 2, .paused = true});
  write_file(on(0) / "f", pattern(1, 5000));
  job().node(1).stop(SIGKILL);
  const Path file = sandbox().root() / "warren.prom";
  must_run(warren_command({"metrics", "--output", file}));
  EXPECT_EQ(permissions_of(file), 0644) << "the exporter is another user";

  const std::string text = read_file(file);
  const auto mount = [&](int node) {
    return fmt::format(R"(mount="{}",uid="{}")", on(node).native(), geteuid());
  };
  const std::string labels = mount(0) + R"(,job_id="test-job",node="node0")";
  EXPECT_TRUE(contains(text, "\nwarren_up{" + mount(0) + "} 1\n"));
  EXPECT_TRUE(contains(text, "\nwarren_up{" + mount(1) + "} 0\n"));
  EXPECT_TRUE(contains(text, "\nwarren_backlog_bytes{" + labels + "} 5000\n"));
  EXPECT_TRUE(contains(text, "\nwarren_blocked{" + labels + ",by=\"paused\"} 1\n"));
  EXPECT_TRUE(contains(text, "# TYPE warren_drained_bytes_total counter\n"));
  job().restart_node(1);
}

// One user's odd path must not spoil the file, or add samples to it.
TEST_F(MonitoringTest, MetricsKeepAnOddMountPointInsideItsLabel) {
  const Path mount = sandbox().make_directory("a\"} 1\nb\xff");
  const std::string text =
      must_run(warren_command(Arguments{"run", "--global", global(), "--mount", mount, "--"} +
                              warren_command({"metrics"}).arguments));
  EXPECT_TRUE(contains(text, R"(/a\\\"} 1\\nb\\xff",uid=)"));
}

}  // namespace
}  // namespace warren::testing

// Four nodes with small stages run mixed applications through random faults. What the job uses
// stays bounded, and global ends exact. scripts/soak sets the environment.

#include <fmt/format.h>

#include <cstdlib>
#include <thread>

#include "faults/fault_test.h"
#include "soak/applications.h"

namespace warren::testing {
namespace {

using namespace std::chrono_literals;

constexpr off_t kStageCapacity = 8 * kMiB;

double setting(const char* variable, double otherwise) {
  const char* text = std::getenv(variable);
  return text == nullptr ? otherwise : std::stod(text);
}

class SoakTest : public ::testing::Test {
 protected:
  ~SoakTest() override {
    if (HasFailure()) job_.print_logs();
  }

  void soak() {
    job_.start();
    const auto applications = make_applications({job_, faults_, global_, seed_});
    std::vector<std::future<void>> threads;
    threads.reserve(applications.size());
    for (const auto& application : applications)
      threads.push_back(std::async(std::launch::async, [&] { keep_running(*application); }));
    EXPECT_NO_THROW(inflict_faults());
    stopping_ = true;
    const auto deadline = Clock::now() + 2 * patience();
    for (const auto& thread : threads) {
      if (thread.wait_until(deadline) == std::future_status::ready) continue;
      ADD_FAILURE() << "an application hangs\n" << run(warren_command({"status", mount()})).out;
      job_.kill();
    }
    threads.clear();
    faults_.print_counts();
    gauges_.judge();
    if (HasFailure()) return;

    const Tree seen = snapshot(mount());
    const Status status = job_.status();
    fmt::print("{} MiB drained, {} contested pages\n", status.drained_bytes / kMiB,
               status.contested_pages);
    EXPECT_EQ(status.conflicts, Names{});
    job_.finish();
    EXPECT_TRUE(same_tree(snapshot(global_), seen));
    for (const auto& application : applications)
      EXPECT_NO_THROW(application->check_global()) << application->name();
  }

 private:
  [[nodiscard]] Path make_disk() const {
    if (geteuid() == 0) return mount_tmpfs(sandbox_.make_directory("disk"), kRoomyDisk);
    fmt::print("Without root, global is never made full.\n");
    return {};
  }

  [[nodiscard]] JobOptions job_options() const {
    const char* redundancy = seed_ % 2 == 1 ? "partner" : "single";
    return {
        .nodes = 4,
        .mount_options = {"--capacity", std::to_string(kStageCapacity), "--redundancy", redundancy},
        .global = global_};
  }

  [[nodiscard]] Path mount() const { return job_.mount(0); }
  [[nodiscard]] bool must_rest() const { return gauges_.cores() > cores_ && !stopping_; }

  void inflict_faults() {
    const auto start = Clock::now();
    faults_.let_time_pass(2s);
    while (Clock::now() - start < duration_ && !stopping_) {
      // A fault finds more while the applications are at work.
      must_rest() ? faults_.let_time_pass(300ms)
                  : faults_.inflict_one(Clock::now() - start < duration_ / 3);
    }
  }

  void keep_running(Application& application) {
    int whole = 0;
    int cut_short = 0;
    try {
      while (!stopping_) {
        ++(application.take_turn() ? whole : cut_short);
        std::this_thread::sleep_for(100ms);
        while (must_rest()) std::this_thread::sleep_for(100ms);
      }
    } catch (const std::exception& error) {
      ADD_FAILURE() << application.name() << ": " << error.what();
      stopping_ = true;
    }
    application.close_files();
    fmt::print("{:6} turns, and {} cut short: {}\n", whole, cut_short, application.name());
    EXPECT_GT(whole, 0) << application.name();
  }

  std::chrono::duration<double> duration_{setting("WARREN_SOAK_SECONDS", 60)};
  unsigned seed_ = static_cast<unsigned>(setting("WARREN_SOAK_SEED", 1));
  double cores_ = setting("WARREN_SOAK_CORES", 1e9);
  Sandbox sandbox_;
  Path disk_ = make_disk();
  Path global_ = sandbox_.make_directory("disk/global");
  Job job_{sandbox_, job_options()};
  Gauges gauges_{job_, kStageCapacity};
  Faults faults_{job_, gauges_, disk_, seed_};
  std::atomic<bool> stopping_ = false;
};

TEST_F(SoakTest, UseStaysBoundedAndGlobalEndsExact) { EXPECT_NO_THROW(soak()); }

}  // namespace
}  // namespace warren::testing

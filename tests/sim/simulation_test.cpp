#include "simulation.h"

#include <gtest/gtest.h>

namespace warren::sim {
namespace {

constexpr uint64_t kSeedsPerTest = 100;

class SimulationTest : public testing::TestWithParam<uint64_t> {};

TEST_P(SimulationTest, KeepsThePromises) {
  for (uint64_t seed = GetParam(); seed < GetParam() + kSeedsPerTest; ++seed) {
    EXPECT_EQ(simulate(seed).violation, "") << "see `simulate --trace --seed " << seed << "`";
  }
}

INSTANTIATE_TEST_SUITE_P(Seeds, SimulationTest, testing::Range<uint64_t>(1, 1001, kSeedsPerTest));

// A failure that cannot be replayed cannot be debugged.
TEST(ReplayTest, ASeedAlwaysRunsTheSameWay) {
  for (uint64_t seed = 1; seed <= 50; ++seed) {
    EXPECT_EQ(simulate(seed).digest, simulate(seed).digest) << "seed " << seed;
  }
}

// A simulation that finds nothing may be looking at nothing.
void expect_caught(PlantedBug bug, std::string_view symptom) {
  for (uint64_t seed = 1; seed <= kSeedsPerTest; ++seed) {
    if (simulate(seed, bug).violation.find(symptom) == std::string::npos) continue;
    if (simulate(seed).violation.empty()) return;
  }
  FAIL() << "no seed complained that " << symptom;
}

TEST(PlantedBugTest, ASkippedGrantIsCaught) {
  expect_caught(PlantedBug::skipped_grant, "must come from one of [write");
}

TEST(PlantedBugTest, PublishingOutOfOrderIsCaught) {
  expect_caught(PlantedBug::publishing_out_of_order, "it is missing");
}

TEST(PlantedBugTest, AnEarlyFreeIsCaught) {
  expect_caught(PlantedBug::early_free, "its data is missing from the stage");
}

}  // namespace
}  // namespace warren::sim

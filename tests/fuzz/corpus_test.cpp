#include <absl/strings/escaping.h>
#include <gtest/gtest.h>
#include <spdlog/spdlog.h>

#include "targets.h"
#include "tests/sim/random.h"

namespace warren::fuzz {
namespace {

constexpr int kMutants = 2000;

// Runs the valid inputs, and others that differ from them in a few bytes.
void run_corpus(const Target& target) {
  spdlog::set_level(spdlog::level::off);
  const std::vector<std::string> corpus = target.corpus();
  for (const std::string& input : corpus) EXPECT_NO_THROW(target.run(input));
  sim::Random random(1);
  for (int i = 0; i < kMutants; ++i) {
    std::string input = random.pick(corpus);
    for (uint64_t left = random.between(1, 4); left > 0; --left) {
      char& byte = random.pick(input);
      byte = static_cast<char>(random.percent(50) ? random.next() : byte ^ (1U << random.below(8)));
    }
    ASSERT_NO_THROW(target.run(input)) << absl::BytesToHexString(input);
  }
}

TEST(FuzzCorpusTest, TheCoordinatorSurvivesAnyMessage) { run_corpus(coordinator_target()); }
TEST(FuzzCorpusTest, ANodeSurvivesAnyMessage) { run_corpus(node_target()); }
TEST(FuzzCorpusTest, ADamagedSegmentNeverPassesForGood) { run_corpus(stage_target()); }
TEST(FuzzCorpusTest, AnyJournalGivesAStateOrAFailure) { run_corpus(journal_target()); }

}  // namespace
}  // namespace warren::fuzz

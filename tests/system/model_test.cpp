// Random operations on several mounts must give the same results as on one plain directory.
//
// WARREN_MODEL_SEED shifts every seed, and WARREN_MODEL_STEPS sets the length of a run.

#include <fmt/format.h>

#include <cstdlib>

#include "support/fixtures.h"
#include "system/model_operations.h"

namespace warren::testing {
namespace {

int setting(const char* name, int fallback) {
  const char* text = std::getenv(name);
  return text == nullptr ? fallback : std::stoi(text);
}

// The files that are there before the job.
void populate(const Path& root) {
  fs::create_directories(root / "a/a");
  fs::create_directory(root / "b");
  write_file(root / "a/a/a", pattern(1, 10));
  write_file(root / "a/b", pattern(2, 3 * kPage + 1));
  write_file(root / "b/c", pattern(3, 2 * kMiB + 77));
  write_file(root / "c", pattern(4, 40'000));
  fs::create_hard_link(root / "c", root / "b/a");
  fs::create_symlink("b", root / "a/c");
}

std::string outcome_of(const Operation& operation, Replica& replica) {
  try {
    return operation.apply(replica);
  } catch (const std::system_error& error) {
    return error.code().message();
  }
}

class ModelTest : public JobTest, public ::testing::WithParamInterface<int> {
 protected:
  void check(Repertoire repertoire, const Arguments& mount_options = {}) {
    const Path plain = sandbox().make_directory("plain");
    populate(plain);
    populate(global());
    start({.mount_options = mount_options, .paused = GetParam() % 2 == 0});
    mounts_.on_fuse = !is_control_run();
    for (int node = 0; node < job().nodes(); ++node) {
      model_.roots.push_back(plain);
      mounts_.roots.push_back(on(node));
    }

    const int seed = GetParam() + setting("WARREN_MODEL_SEED", 0);
    OperationSource source(seed, repertoire, model_);
    const int steps = setting("WARREN_MODEL_STEPS", 1500);
    for (int step = 0; step < steps && !HasFailure(); ++step) take_step(source);
    if (HasFailure()) FAIL() << "seed " << seed << ", after:\n" << recent_history();

    for (auto& file : mounts_.open_files) file.reset();
    const Tree before = snapshot(on(0));
    job().finish();
    expect_like_the_model(global());
    EXPECT_TRUE(same_tree(snapshot(global()), before)) << "the drain changed times";
  }

 private:
  void take_step(OperationSource& source) {
    compare(source.next());
    // Looking makes nodes report their writes, so some steps go unwatched.
    if (source.below(2) == 0) compare(source.inspect());
    const auto node = static_cast<int>(source.below(job().nodes()));
    switch (source.below(150)) {
      case 0:
        history_.emplace_back("pause");
        return job().pause(node);
      case 1:
        history_.emplace_back("resume");
        return job().resume(node);
      case 2:
        history_.emplace_back("drain");
        job().drain(node);
        return expect_like_the_model(global());
      case 3:
      case 4:
        return expect_like_the_model(on(node));
      default:
        return;
    }
  }

  void compare(const Operation& operation) {
    const std::string expected = outcome_of(operation, model_);
    history_.push_back(operation.text + " -> " + expected);
    EXPECT_EQ(outcome_of(operation, mounts_), expected) << operation.text;
  }

  void expect_like_the_model(const Path& root) const {
    EXPECT_TRUE(same_tree(snapshot(root, Times::kSetOnPurpose),
                          snapshot(model_.roots[0], Times::kSetOnPurpose)))
        << root;
  }

  [[nodiscard]] std::string recent_history() const {
    const auto shown = std::min<ptrdiff_t>(std::ssize(history_), 80);
    return fmt::to_string(fmt::join(history_.end() - shown, history_.end(), "\n"));
  }

  Replica model_;
  Replica mounts_;
  std::vector<std::string> history_;
};

TEST_P(ModelTest, FilesAndDirectories) { check(Repertoire::kBasic); }

TEST_P(ModelTest, EverythingNfsCanStore) { check(Repertoire::kPortable); }

TEST_P(ModelTest, EveryOperation) { check(Repertoire::kFull); }

TEST_P(ModelTest, EveryOperationOnATinyStage) { check(Repertoire::kFull, {"--capacity", "4M"}); }

INSTANTIATE_TEST_SUITE_P(Seeds, ModelTest, ::testing::Range(0, 3));

}  // namespace
}  // namespace warren::testing

// kill -9 at random moments of a checkpoint loop on three nodes: no write that returned is lost,
// and global holds a whole checkpoint at every moment.
//
// Environment:
//   WARREN_KILL_ROUNDS  how many rounds the two tests run between them (default 20)
//   WARREN_KILL_SEED    the first round's seed (default 1). A seed fixes what is killed and after
//                       how long, but not how far the processes have got by then.

#include <cstdlib>
#include <random>
#include <set>
#include <thread>

#include "faults/checkpoint_loop.h"
#include "faults/fault_test.h"

namespace warren::testing {
namespace {

int number_from_environment(const char* name, int otherwise) {
  const char* text = std::getenv(name);
  return text == nullptr ? otherwise : std::stoi(text);
}

class KillRound {
 public:
  enum class Remedy { kRestart, kRecover };

  explicit KillRound(int seed) : random_(seed), job_(sandbox_, choose_options()) {}
  KillRound(const KillRound&) = delete;
  KillRound& operator=(const KillRound&) = delete;
  ~KillRound() {
    if (::testing::Test::HasFailure() || std::uncaught_exceptions() > 0) job_.print_logs();
  }

  void play(Remedy remedy) {
    job_.start();
    CheckpointLoop loop(job_, one_in(4));
    job_.drain();
    Observer observer([&, newest = 0]() mutable { check_global(loop, newest); });
    loop.start();
    let_time_pass(std::chrono::milliseconds(200));
    remedy == Remedy::kRestart ? kill_and_restart(loop) : kill_and_recover(loop);
    observer.stop();
    EXPECT_TRUE(loop.has_all_that_returned(sandbox_.global()));
    for (const auto& [path, description] : snapshot(sandbox_.global())) {
      EXPECT_FALSE(contains(path, ".warren-")) << "a step that was repeated became a conflict";
    }
  }

 private:
  static constexpr int kNodes = 3;
  static constexpr int kCoordinator = kNodes;

  bool one_in(unsigned count) { return random_() % count == 0; }

  void let_time_pass(std::chrono::microseconds most) {
    std::this_thread::sleep_for(std::chrono::microseconds(random_() % most.count()));
  }

  JobOptions choose_options() {
    // Stages this small are recycled within a round.
    Arguments options = {"--capacity", "8M"};
    if (one_in(2)) options = options + Arguments{"--drain-rate", "4M"};
    if (one_in(3)) options = options + Arguments{"--redundancy", "partner"};
    return {.nodes = kNodes, .mount_options = options};
  }

  void check_global(const CheckpointLoop& loop, int& newest) const {
    const Verdict whole = loop.latest_is_whole(sandbox_.global());
    if (!whole) throw std::runtime_error(std::string("on global: ") + whole.message());
    const int step = CheckpointLoop::latest(sandbox_.global());
    if (step < std::exchange(newest, step)) throw std::runtime_error("`latest` went back");
  }

  void kill(const std::set<int>& hosts) {
    const auto process = [&](int host) -> Process& {
      return host == kCoordinator ? job_.coordinator() : job_.node(host);
    };
    for (const int host : hosts) process(host).signal(SIGKILL);
    for (const int host : hosts) {
      EXPECT_TRUE(exited_with(process(host).wait(), kSignalled + SIGKILL)) << "host " << host;
    }
  }

  void launch(const std::set<int>& hosts) {
    for (const int host : hosts) {
      host == kCoordinator ? job_.start_coordinator() : job_.start_node(host);
    }
  }

  void kill_and_restart(CheckpointLoop& loop) {
    std::set<int> victims = {static_cast<int>(random_() % (kNodes + 1))};
    for (int host = 0; host <= kNodes; ++host) {
      if (one_in(4)) victims.insert(host);
    }
    SCOPED_TRACE("killed hosts " + ::testing::PrintToString(victims));
    kill(victims);
    launch(victims);
    if (one_in(3)) {  // Once more, while they resume.
      let_time_pass(std::chrono::milliseconds(50));
      kill(victims);
      launch(victims);
    }
    for (int node = 0; node < kNodes; ++node) job_.await_mount(node);
    for (const auto& [node, error] : loop.stop()) {
      EXPECT_TRUE(victims.contains(node)) << node_name(node) << " lived, yet saw: " << error;
    }
    EXPECT_TRUE(loop.has_all_that_returned(job_.mount(static_cast<int>(random_() % kNodes))));
    job_.finish();
  }

  void kill_and_recover(CheckpointLoop& loop) {
    kill({0, 1, 2, kCoordinator});
    loop.stop();
    const Command recover = recover_command(job_, {0, 1, 2}, {"--state", job_.state()});
    if (one_in(3)) {
      Process interrupted(recover);
      let_time_pass(std::chrono::milliseconds(100));
      interrupted.stop(SIGKILL);
      if (!present(job_.directory_on_global() / "journal")) return;  // It had done its work.
    }
    EXPECT_TRUE(succeeded(run(recover)));
    job_.expect_no_files_left();
  }

  Watchdog watchdog_;
  Sandbox sandbox_;
  std::mt19937 random_;
  Job job_;
};

void play_rounds(KillRound::Remedy remedy) {
  const int first = number_from_environment("WARREN_KILL_SEED", 1);
  const int rounds = (number_from_environment("WARREN_KILL_ROUNDS", 20) + 1) / 2;
  ASSERT_GT(rounds, 0);
  for (int seed = first; seed < first + rounds && !::testing::Test::HasFailure(); ++seed) {
    SCOPED_TRACE(fmt::format("WARREN_KILL_SEED={}", seed));
    EXPECT_NO_THROW(KillRound(seed).play(remedy));
  }
}

TEST(KillRoundsTest, WhateverIsKilledResumesWhenStartedAgain) {
  play_rounds(KillRound::Remedy::kRestart);
}

TEST(KillRoundsTest, RecoverFinishesAJobThatWasKilledWhole) {
  play_rounds(KillRound::Remedy::kRecover);
}

}  // namespace
}  // namespace warren::testing

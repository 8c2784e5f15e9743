// A torn or damaged record is detected and never drained.

#include "faults/fault_test.h"

namespace warren::testing {
namespace {

// The layout is in fs/stage/segment.h: a header page, then data, and a slot per write from the end
// down.
constexpr off_t kSlotSize = 48;

void flip_byte(const Path& path, off_t offset) {
  std::string byte = File(path, O_RDONLY).read_at(offset, 1);
  byte.at(0) ^= 0x10;
  patch_file(path, offset, byte);
}

struct Staged {
  Path segment;
  off_t position;

  [[nodiscard]] off_t slot(int number) const {
    return status_of(segment).st_size - (number + 1) * kSlotSize;
  }
};

struct Harm {
  std::string name;
  std::function<void(const Staged&)> inflict;
};

class DamageTest : public FaultTest {
 protected:
  static constexpr off_t kSize = 20'000;
  static std::string data() { return pattern(1, kSize); }

  // Leaves a dead job, in which node 1 has made a single write.
  void SetUp() override {
    write_file(global() / "result", "previous");
    start({.nodes = 2, .paused = true});
    write_file(on(0) / "before", "one");
    write_file(on(1) / "result", data());
    write_file(on(0) / "after", "two");
    job().kill();
  }

  Staged find_the_write() {
    for (const auto& name : list(stage_files(1))) {
      if (!name.starts_with("segment-")) continue;
      const size_t at = read_file(stage_files(1) / name).find(data());
      if (at != std::string::npos) return {stage_files(1) / name, static_cast<off_t>(at)};
    }
    throw std::runtime_error("the write is in no segment");
  }

  void expect_all_published() const {
    EXPECT_EQ(list(global()), (Names{"after", "before", "result"}));
    EXPECT_TRUE(holds(global() / "result", data()));
  }

  void expect_published_up_to_the_damage() const {
    EXPECT_EQ(list_user_files(global()), (Names{"before", "result"}));
    EXPECT_TRUE(holds(global() / "result", "previous"));
  }
};

class StageDamageTest : public DamageTest, public ::testing::WithParamInterface<Harm> {};

TEST_P(StageDamageTest, ARestartedNodeNeitherServesNorDrainsIt) {
  GetParam().inflict(find_the_write());
  job().start();
  for (int node = 0; node < job().nodes(); ++node) {
    EXPECT_EQ(error_from([&] { read_file(on(node) / "result"); }), EIO) << node_name(node);
  }
  EXPECT_TRUE(failed_naming(try_drain(), {"result"}));
  EXPECT_TRUE(eventually([&] { return present(global() / "before"); }));
  job().kill();
  expect_published_up_to_the_damage();
}

TEST_P(StageDamageTest, RecoverNamesItAndStopsThere) {
  GetParam().inflict(find_the_write());
  const Outcome outcome = recover();
  EXPECT_TRUE(exited_with(outcome, 1));
  EXPECT_TRUE(contains(outcome.out, lost_line("result", 0, kSize, 1)));
  expect_published_up_to_the_damage();
}

std::vector<Harm> harms() {
  return {
      {"Data", [](const Staged& write) { flip_byte(write.segment, write.position + 10'000); }},
      {"Slot", [](const Staged& write) { flip_byte(write.segment, write.slot(0) + 9); }},
      {"Header", [](const Staged& write) { patch_file(write.segment, 0, zeros(kPage)); }},
      {"CutShort", [](const Staged& write) { fs::resize_file(write.segment, write.position + 9); }},
      {"Removed", [](const Staged& write) { fs::remove(write.segment); }},
  };
}

INSTANTIATE_TEST_SUITE_P(Harms, StageDamageTest, ::testing::ValuesIn(harms()),
                         [](const auto& test) { return test.param.name; });

// Damage that costs nothing, whichever way the job is brought to its end.
class HarmlessDamageTest : public DamageTest, public ::testing::WithParamInterface<std::string> {
 protected:
  void TearDown() override {
    if (GetParam() == "Recover") {
      EXPECT_TRUE(succeeded(recover()));
    } else {
      job().start();
      job().finish();
    }
    expect_all_published();
  }

  // Sooner than the coordinator would have.
  void copy_journal_to_global() { write_file(global_journal(), read_file(local_journal())); }
};

// What a kill leaves of a write that had not returned.
TEST_P(HarmlessDamageTest, ATornLastStageRecord) {
  const Staged write = find_the_write();
  patch_file(write.segment, write.position + kSize, pattern(2, 1000));
  patch_file(write.segment, write.slot(1),
             File(write.segment, O_RDONLY).read_at(write.slot(0), kSlotSize / 2));
}

TEST_P(HarmlessDamageTest, ATornEndOfBothJournals) {
  for (const Path& journal : {local_journal(), global_journal()}) {
    append_file(journal, std::string("\x40\0\0\0", 4) + "a record cut short");
  }
}

TEST_P(HarmlessDamageTest, ADamagedLocalJournal) {
  copy_journal_to_global();
  flip_byte(local_journal(), status_of(local_journal()).st_size / 2);
}

TEST_P(HarmlessDamageTest, ADamagedJournalOnGlobal) {
  copy_journal_to_global();
  flip_byte(global_journal(), 0);
}

INSTANTIATE_TEST_SUITE_P(Then, HarmlessDamageTest, ::testing::Values("Restart", "Recover"),
                         [](const auto& test) { return test.param; });

class JournalDamageTest : public DamageTest {
 protected:
  void damage_both_journals_at(std::string_view text) {
    const size_t at = read_file(local_journal()).find(text);
    ASSERT_NE(at, std::string::npos);
    flip_byte(local_journal(), static_cast<off_t>(at));
    write_file(global_journal(), read_file(local_journal()));
  }
};

TEST_F(JournalDamageTest, TheCoordinatorRefusesUnreadableJournalsAndKeepsThem) {
  damage_both_journals_at("warren journal");
  const std::string journal = read_file(global_journal());
  EXPECT_TRUE(failed_naming(run(job().coordinator_command()), {"journal"}));
  EXPECT_TRUE(holds(global_journal(), journal));
  EXPECT_TRUE(holds(local_journal(), journal));
}

// Good records follow the bad one, so it is no torn end, and the calls behind them had returned.
TEST_F(JournalDamageTest, TheCoordinatorDoesNotTakeDamageInTheMiddleForTheEnd) {
  damage_both_journals_at("result");
  job().start_coordinator();
  EXPECT_TRUE(failed_naming(job().coordinator().wait(Seconds(10)), {"journal"}));
  job().kill();
}

TEST_F(JournalDamageTest, RecoverRefusesUnreadableJournalsAndKeepsTheStages) {
  damage_both_journals_at("warren journal");
  EXPECT_TRUE(failed_naming(recover(), {"journal"}));
  EXPECT_NO_THROW(find_the_write());
}

// No better copy exists, so there is nothing to keep the stages for.
TEST_F(JournalDamageTest, RecoverAppliesWhatPrecedesTheDamageSalvagesTheRestAndFails) {
  damage_both_journals_at("result");
  EXPECT_TRUE(failed_naming(recover(), {"journal"}));
  EXPECT_TRUE(holds(global() / "before", "one"));
  EXPECT_FALSE(present(global() / "after"));
  EXPECT_TRUE(holds(global() / "result", "previous"));
  Names contents;
  for (const auto& name : list(global())) contents.push_back(digest(read_file(global() / name)));
  EXPECT_TRUE(mentions(contents, digest(data())));
  job().expect_no_files_left();
}

}  // namespace
}  // namespace warren::testing

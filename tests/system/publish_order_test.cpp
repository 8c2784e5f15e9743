// Global changes in the job's order, and only fsync waits for it.

#include <fmt/core.h>

#include "support/fixtures.h"

namespace warren::testing {
namespace {

void insist(const Verdict& verdict) {
  if (!verdict) throw std::runtime_error(std::string("the observer found: ") + verdict.message());
}

// Shards from every node, then `latest` swapped, then the previous checkpoint deleted.
class CheckpointTest : public JobTest {
 protected:
  static constexpr int kShards = 3;

  void SetUp() override { start({.nodes = kShards, .mount_options = {"--drain-rate", "2M"}}); }

  // Returns the last step, once the loop is well ahead of global and global has moved too.
  int outrun_the_drain() {
    constexpr int kLead = 5;
    constexpr int kMostSteps = 200;
    write_checkpoint(1);
    await("the first checkpoint", [&] { return latest_on_global() == 1; });
    for (int step = 2; step < kMostSteps; ++step) {
      write_checkpoint(step);
      if (step >= 2 * kLead && step >= latest_on_global() + kLead) return step;
    }
    throw std::runtime_error("the loop never outran the drain");
  }

  // 0 before the first.
  [[nodiscard]] int latest_on_global() const {
    std::error_code absent;
    const Path target = fs::read_symlink(global() / "latest", absent);
    return absent ? 0 : std::stoi(target.extension().string().substr(1));
  }

  [[nodiscard]] Verdict latest_is_whole() const {
    const int step = latest_on_global();
    for (int shard = 0; shard < kShards && step > 0; ++shard) {
      Verdict whole = holds(global() / shard_path(step, shard), shard_data(step, shard));
      // Once `latest` has moved on, this checkpoint may rightly be gone.
      if (!whole && latest_on_global() == step) return whole;
    }
    return ::testing::AssertionSuccess();
  }

  static Path directory(int step) { return fmt::format("checkpoint.{}", step); }

 private:
  static Path shard_path(int step, int shard) { return directory(step) / std::to_string(shard); }
  static std::string shard_data(int step, int shard) {
    return pattern(step * kShards + shard, (shard + 1) * 200 * kKiB + step);
  }

  void write_checkpoint(int step) {
    fs::create_directory(on(step % kShards) / directory(step));
    in_parallel(kShards, [&](int shard) {
      write_file(on(shard) / shard_path(step, shard), shard_data(step, shard));
    });
    const Path leader = on((step + 1) % kShards);
    fs::create_directory_symlink(directory(step), leader / "latest.new");
    fs::rename(leader / "latest.new", leader / "latest");
    fs::remove_all(on((step + 2) % kShards) / directory(step - 1));
  }
};

TEST_F(CheckpointTest, LatestNeverNamesAnIncompleteCheckpoint) {
  int newest = 0;
  Observer observer([&] {
    insist(latest_is_whole());
    const int step = latest_on_global();
    insist(Verdict(step >= newest) << "latest went from " << newest << " back to " << step);
    newest = step;
  });
  const int last = outrun_the_drain();
  job().drain();
  observer.stop();
  EXPECT_EQ(newest, last);
  EXPECT_EQ(list_user_files(global()), (Names{directory(last), "latest"}));
}

TEST_F(CheckpointTest, LatestIsWholeWhenTheJobDiesMidDrain) {
  outrun_the_drain();
  await("a later checkpoint", [&] { return latest_on_global() > 1; });
  job().kill();
  EXPECT_GT(latest_on_global(), 1);
  EXPECT_TRUE(latest_is_whole());
}

class PublishTest : public JobTest {
 protected:
  void start_with_slow_drain() { start({.mount_options = {"--drain-rate", "4M"}}); }

  // Runs `work` and a drain while `look` watches global.
  void watch(const std::function<void()>& look, const std::function<void()>& work) {
    Observer observer(look);
    work();
    job().drain();
    observer.stop();
  }

  static std::string large() { return pattern(1, 6 * kMiB); }
};

TEST_F(PublishTest, ANewFileAppearsInOneStep) {
  start_with_slow_drain();
  const std::string data = large();
  watch([&] { insist(same_bytes(read_if_present(global() / "f").value_or(data), data)); },
        [&] { write_file(on(0) / "f", data); });
  EXPECT_TRUE(holds(global() / "f", data));
}

TEST_F(PublishTest, ASharedFileAppearsOnlyAfterItsLastWriterCloses) {
  start_with_slow_drain();
  const std::string data = large();
  watch([&] { insist(same_bytes(read_if_present(global() / "f").value_or(data), data)); },
        [&] {
          File first = File::create(on(0) / "f");
          File second(on(1) / "f", O_WRONLY);
          first.write_at(0, data.substr(0, 100));
          first.close();
          second.write_at(100, data.substr(100));
          second.close();
        });
  EXPECT_TRUE(holds(global() / "f", data));
}

TEST_F(PublishTest, ARewrittenFileIsOldOrNewButNeverInBetween) {
  const std::string old_data = pattern(2, kMiB);
  const std::string new_data = large();
  write_file(global() / "f", old_data);
  start_with_slow_drain();
  watch(
      [&] {
        const std::string seen = read_file(global() / "f");
        if (seen != old_data) insist(same_bytes(seen, new_data));
      },
      [&] { write_file(on(0) / "f", new_data); });
  EXPECT_TRUE(holds(global() / "f", new_data));
}

TEST_F(PublishTest, NoKindOfChangeOvertakesAFileClosedBeforeIt) {
  for (const char* name : {"deleted", "renamed", "patched", "shortened", "protected"}) {
    write_file(global() / name, "old");
  }
  start_with_slow_drain();
  const std::string data = large();
  const auto anything_changed = [&] {
    Names names = list_user_files(global());
    std::erase(names, "data");
    return names != Names{"deleted", "patched", "protected", "renamed", "shortened"} ||
           read_file(global() / "patched") != "old" || read_file(global() / "shortened") != "old" ||
           permissions_of(global() / "protected") != 0644;
  };
  watch(
      [&] {
        if (anything_changed()) insist(holds(global() / "data", data));
      },
      [&] {
        write_file(on(0) / "data", data);
        patch_file(on(1) / "patched", 0, "new");
        fs::resize_file(on(2) / "shortened", 1);
        fs::permissions(on(1) / "protected", fs::perms::owner_read);
        write_file(on(2) / "marker", "done");
        fs::create_directory(on(1) / "directory");
        fs::rename(on(2) / "renamed", on(2) / "moved");
        fs::remove(on(1) / "deleted");
      });
  EXPECT_TRUE(anything_changed());
}

// As MPI-IO does it: one rank creates and closes the file, and then all open it.
TEST_F(PublishTest, AFileJustMadeEmptyGetsItsContentsInOneStepUnlessAppendedTo) {
  start({.nodes = 2});
  write_file(on(0) / "shared", "");
  write_file(on(0) / "log", "");
  job().drain();
  const File followed(global() / "log", O_RDONLY);
  const std::string bytes = pattern(1, 4 * kMiB);
  {
    const std::array files{File(on(0) / "shared", O_RDWR), File(on(1) / "shared", O_RDWR)};
    for (off_t at = 0; at < 4 * kMiB; at += 64 * kKiB)
      files.at(at / (64 * kKiB) % 2).write_at(at, bytes.substr(at, 64 * kKiB));
    await("the drain", [&] { return job().status().drained_bytes == 4 * kMiB; });
    EXPECT_TRUE(holds(global() / "shared", ""));
  }
  append_file(on(1) / "log", "a line\n");
  job().drain();
  EXPECT_TRUE(holds(global() / "shared", bytes));
  EXPECT_EQ(followed.read_all(), "a line\n");
}

TEST_F(PublishTest, WhatAnOutsiderWritesToSuchAFileMeanwhileIsKept) {
  start({.nodes = 1});
  write_file(on(0) / "f", "");
  job().drain();
  {
    const File file(on(0) / "f", O_RDWR);
    append_file(global() / "f", "the outsider's");
    file.write("ours");
  }
  job().drain();
  EXPECT_TRUE(holds(global() / "f", "the outsider's"));
  EXPECT_TRUE(holds(global() / "f.warren-test-job", "ours"));
  EXPECT_EQ(job().status().conflicts.size(), 1);
}

TEST_F(PublishTest, AFileHeldOpenIsPublishedAsItGrows) {
  start({.nodes = 1});
  const File log(on(0) / "log", O_WRONLY | O_CREAT | O_APPEND);
  log.write("first\n");
  EXPECT_TRUE(eventually([&] { return read_if_present(global() / "log") == "first\n"; }));
  log.write("second\n");
  EXPECT_TRUE(eventually([&] { return read_file(global() / "log") == "first\nsecond\n"; }));
}

// The drain gives way to a storm of creates, but only for a while.
TEST_F(PublishTest, FilesArePublishedWhileMoreKeepComing) {
  start({.nodes = 1});
  int made = 0;
  EXPECT_TRUE(eventually([&] {
    for (int i = 0; i < 4; ++i) write_file(on(0) / std::to_string(++made), "data");
    return present(global() / "100");
  }));
}

TEST_F(PublishTest, AFileHeldOpenDoesNotHoldBackLaterFiles) {
  start({.nodes = 1});
  const File log = File::create(on(0) / "log");
  log.write("still going");
  write_file(on(0) / "result", "done");
  EXPECT_TRUE(eventually([&] { return read_if_present(global() / "result") == "done"; }));
}

// The drain is paused and all but stopped, so whatever reaches global was sent by the call.
class SyncTest : public JobTest {
 protected:
  void SetUp() override {
    write_file(global() / "old", "0123456789");
    start({.mount_options = {"--drain-rate", "16K"}, .paused = true});
  }

  static std::string data() { return pattern(1, 8 * kMiB); }
};

TEST_F(SyncTest, CloseRenameAndUnlinkDoNotWaitForTheDrain) {
  write_file(on(0) / "a", data());
  fs::rename(on(1) / "a", on(1) / "b");
  fs::remove(on(2) / "old");
  EXPECT_EQ(list(on(0)), Names{"b"});
  EXPECT_EQ(list_user_files(global()), Names{"old"});
  job().kill();
}

TEST_F(SyncTest, FsyncPutsTheFileOnGlobalEachTime) {
  const File file = File::create(on(0) / "f");
  file.write(data());
  file.sync();
  EXPECT_TRUE(holds(global() / "f", data()));
  file.write("more");
  checked(fdatasync(file.fd()), "fdatasync");
  EXPECT_TRUE(holds(global() / "f", data() + "more"));
}

TEST_F(SyncTest, FsyncCoversEverythingClosedBeforeItOnAnyNode) {
  fs::create_directory(on(1) / "d");
  write_file(on(1) / "d/earlier", data());
  fs::remove(on(2) / "old");
  const File file = File::create(on(0) / "f");
  file.write("marker");
  file.sync();
  EXPECT_EQ(list_user_files(global()), (Names{"d", "f"}));
  EXPECT_TRUE(holds(global() / "d/earlier", data()));
}

TEST_F(SyncTest, FsyncCoversWhatOtherNodesWroteToTheFile) {
  const File writer(on(1) / "old", O_WRONLY);
  writer.write_at(2, "xx");
  File(on(0) / "old", O_RDONLY).sync();
  EXPECT_TRUE(holds(global() / "old", "01xx456789"));
}

TEST_F(SyncTest, FsyncOfADirectoryPublishesARename) {
  write_file(on(0) / "new", data());
  fs::rename(on(0) / "new", on(0) / "old");
  File(on(0), O_RDONLY | O_DIRECTORY).sync();
  EXPECT_EQ(list_user_files(global()), Names{"old"});
  EXPECT_TRUE(holds(global() / "old", data()));
}

TEST_F(SyncTest, SynchronousWritesAreOnGlobalWhenTheyReturn) {
  for (const int flag : {O_SYNC, O_DSYNC}) {
    const std::string name = std::to_string(flag);
    const File file(on(0) / name, O_WRONLY | O_CREAT | flag);
    file.write("one");
    EXPECT_TRUE(holds(global() / name, "one"));
    file.write("two");
    EXPECT_TRUE(holds(global() / name, "onetwo"));
  }
}

}  // namespace
}  // namespace warren::testing

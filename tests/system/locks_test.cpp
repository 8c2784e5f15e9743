// fcntl, OFD and flock locks hold across the job.

#include <sys/file.h>
#include <sys/syscall.h>

#include <csignal>
#include <list>

#include "support/fixtures.h"

namespace warren::testing {
namespace {

enum class LockKind { kPosix, kOfd, kFlock };
enum class Waiting { kNo, kYes };

struct flock lock_range(short type, off_t start, off_t length) {
  return {.l_type = type, .l_whence = SEEK_SET, .l_start = start, .l_len = length};
}

// Locks the whole file; returns an errno, with both spellings of "busy" as EAGAIN.
int lock_error(LockKind kind, const File& file, short type, Waiting waiting = Waiting::kNo) {
  const bool waits = waiting == Waiting::kYes;
  if (kind == LockKind::kFlock) {
    const std::map<short, int> operations = {
        {F_RDLCK, LOCK_SH}, {F_WRLCK, LOCK_EX}, {F_UNLCK, LOCK_UN}};
    return error_of(flock(file.fd(), operations.at(type) | (waits ? 0 : LOCK_NB)));
  }
  const int posix = waits ? F_SETLKW : F_SETLK;
  const int ofd = waits ? F_OFD_SETLKW : F_OFD_SETLK;
  struct flock range = lock_range(type, 0, 0);
  const int error = error_of(fcntl(file.fd(), kind == LockKind::kPosix ? posix : ofd, &range));
  return error == EACCES ? EAGAIN : error;
}

void must_lock(LockKind kind, const File& file, short type) {
  errno = lock_error(kind, file, type, Waiting::kYes);
  checked(-errno, "lock");
}

class LockTest : public FilesystemTest, public ::testing::WithParamInterface<LockKind> {
 protected:
  void SetUp() override {
    FilesystemTest::SetUp();
    write_file(on(0) / "f", "0");
  }

  [[nodiscard]] File open_on(int node) const { return {on(node) / "f", O_RDWR}; }

  // The body of a process that takes the lock and keeps it.
  [[nodiscard]] std::function<void()> hold(int node, short type) const {
    return [this, node, type] {
      // Without SA_RESTART, so that the signal ends a wait.
      struct sigaction action {};
      action.sa_handler = [](int /*signal*/) {};
      sigaction(SIGUSR1, &action, nullptr);
      const File file = open_on(node);
      const int error = lock_error(GetParam(), file, type, Waiting::kYes);
      announce(error == 0 ? "locked" : "errno " + std::to_string(error));
      wait_to_be_killed();
    };
  }

  // Tries from a process of its own, since a process never conflicts with its own POSIX locks.
  [[nodiscard]] int attempt(int node, short type) const {
    Process process([&] {
      const File file = open_on(node);
      const int error = lock_error(GetParam(), file, type);
      if (error == 0) must_lock(GetParam(), file, F_UNLCK);
      _exit(error);
    });
    return process.wait().status;
  }

  static void await_waiting(Process& waiter) {
    waiter.await_blocked_in(GetParam() == LockKind::kFlock ? SYS_flock : SYS_fcntl);
  }
};

TEST_P(LockTest, AWriteLockExcludesEveryNodeUntilUnlocked) {
  const File file = open_on(0);
  must_lock(GetParam(), file, F_WRLCK);
  for (int node = 0; node < kNodes; ++node) {
    EXPECT_EQ(attempt(node, F_RDLCK), EAGAIN) << "node " << node;
    EXPECT_EQ(attempt(node, F_WRLCK), EAGAIN) << "node " << node;
  }
  must_lock(GetParam(), file, F_UNLCK);
  EXPECT_EQ(attempt(1, F_WRLCK), 0);
}

TEST_P(LockTest, ReadLocksAreShared) {
  const File file = open_on(0);
  must_lock(GetParam(), file, F_RDLCK);
  EXPECT_EQ(attempt(1, F_RDLCK), 0);
  EXPECT_EQ(attempt(2, F_WRLCK), EAGAIN);
}

TEST_P(LockTest, ALockOutlastsTheDrainOfARewrite) {
  job().drain();
  const File file = open_on(0);
  must_lock(GetParam(), file, F_WRLCK);
  shell(on(1), "echo rewritten >f");
  job().drain();
  EXPECT_EQ(attempt(2, F_WRLCK), EAGAIN);
}

TEST_P(LockTest, ClosingTheFileWakesAWaiter) {
  File file = open_on(0);
  must_lock(GetParam(), file, F_WRLCK);
  Process waiter(hold(1, F_WRLCK));
  await_waiting(waiter);
  EXPECT_EQ(attempt(1, F_RDLCK), EAGAIN) << "a waiter must not stall its node";
  EXPECT_EQ(waiter.out(), "");
  file.close();
  waiter.await_output("locked");
  EXPECT_EQ(attempt(2, F_RDLCK), EAGAIN);
}

TEST_P(LockTest, ADeadProcessesLockIsReleased) {
  Process holder(hold(0, F_WRLCK));
  holder.await_output("locked");
  Process waiter(hold(1, F_WRLCK));
  await_waiting(waiter);
  holder.stop(SIGKILL);
  waiter.await_output("locked");
  EXPECT_EQ(attempt(0, F_WRLCK), EAGAIN);
}

TEST_P(LockTest, ASignalEndsAWaitAndLeavesNoClaim) {
  const File file = open_on(0);
  must_lock(GetParam(), file, F_WRLCK);
  Process interrupted(hold(1, F_WRLCK));
  Process killed(hold(2, F_WRLCK));
  await_waiting(interrupted);
  await_waiting(killed);
  interrupted.signal(SIGUSR1);
  interrupted.await_output("errno " + std::to_string(EINTR));
  EXPECT_TRUE(exited_with(killed.stop(SIGKILL), kSignalled + SIGKILL));
  must_lock(GetParam(), file, F_UNLCK);
  EXPECT_EQ(attempt(2, F_WRLCK), 0);
}

// More waiters than any pool has threads.
TEST_P(LockTest, ManyWaitersOnOneNodeAllGetTheirTurn) {
  const File file = open_on(0);
  must_lock(GetParam(), file, F_WRLCK);
  std::list<Process> waiters;
  for (int i = 0; i < 40; ++i) await_waiting(waiters.emplace_back(hold(0, F_RDLCK)));
  must_lock(GetParam(), file, F_UNLCK);
  for (auto& waiter : waiters) waiter.await_output("locked");
  EXPECT_EQ(attempt(1, F_WRLCK), EAGAIN);
}

// MPI-IO's shared file pointer; Zarr locks one file to guard another.
TEST_P(LockTest, CountersUnderTheLockLoseNoUpdateWithoutFsync) {
  constexpr int kRounds = 50;
  write_file(on(0) / "other", "0");
  std::list<Process> workers;
  for (int worker = 0; worker < 2 * kNodes; ++worker) {
    workers.emplace_back([&] {
      const File locked = open_on(worker % kNodes);
      const File other(on(worker % kNodes) / "other", O_RDWR);
      for (int round = 0; round < kRounds; ++round) {
        must_lock(GetParam(), locked, F_WRLCK);
        for (const File* file : {&locked, &other}) {
          file->write_at(0, std::to_string(std::stoi(file->read_all()) + 1));
        }
        must_lock(GetParam(), locked, F_UNLCK);
      }
    });
  }
  for (auto& worker : workers) EXPECT_TRUE(succeeded(worker.wait()));
  expect_everywhere("f", std::to_string(2 * kNodes * kRounds));
  expect_everywhere("other", std::to_string(2 * kNodes * kRounds));
}

std::string lock_kind_name(const ::testing::TestParamInfo<LockKind>& kind) {
  return Names{"Posix", "Ofd", "Flock"}.at(static_cast<size_t>(kind.param));
}

INSTANTIATE_TEST_SUITE_P(EachKind, LockTest,
                         ::testing::Values(LockKind::kPosix, LockKind::kOfd, LockKind::kFlock),
                         lock_kind_name);

class RangeLockTest : public FilesystemTest {
 protected:
  static int set(const File& file, short type, off_t start, off_t length) {
    struct flock range = lock_range(type, start, length);
    return error_of(fcntl(file.fd(), F_OFD_SETLK, &range));
  }
};

// SQLite locks bytes at 1 GiB, far beyond the end of the file.
TEST_F(RangeLockTest, RangesSplitAndConflictByteForByte) {
  constexpr off_t kBase = kKiB * kMiB;
  const File first = File::create(on(0) / "f");
  const File second(on(1) / "f", O_RDWR);
  ASSERT_EQ(set(first, F_WRLCK, kBase, 100), 0);
  EXPECT_EQ(set(second, F_WRLCK, kBase + 100, 0), 0);
  EXPECT_EQ(set(second, F_WRLCK, kBase + 99, 1), EAGAIN);
  ASSERT_EQ(set(first, F_UNLCK, kBase + 40, 20), 0);
  EXPECT_EQ(set(second, F_WRLCK, kBase + 40, 20), 0);
  EXPECT_EQ(set(second, F_RDLCK, kBase + 39, 1), EAGAIN);
  ASSERT_EQ(set(first, F_RDLCK, kBase, 40), 0);
  EXPECT_EQ(set(second, F_RDLCK, kBase + 39, 1), 0);
}

TEST_F(RangeLockTest, GetlkDescribesAnotherNodesLock) {
  const File holder = File::create(on(0) / "f");
  ASSERT_EQ(set(holder, F_WRLCK, 10, 20), 0);
  const File asker(on(1) / "f", O_RDWR);
  struct flock range = lock_range(F_RDLCK, 0, 0);
  checked(fcntl(asker.fd(), F_GETLK, &range), "F_GETLK");
  EXPECT_EQ(std::tuple(range.l_type, range.l_start, range.l_len), std::tuple(F_WRLCK, 10, 20));
  range = lock_range(F_WRLCK, 30, 0);
  checked(fcntl(asker.fd(), F_GETLK, &range), "F_GETLK");
  EXPECT_EQ(range.l_type, F_UNLCK);
}

TEST_F(RangeLockTest, ClosingAnyDescriptorDropsPosixLocksButNotOfdLocks) {
  const File holder = File::create(on(0) / "f");
  struct flock range = lock_range(F_WRLCK, 0, 10);
  checked(fcntl(holder.fd(), F_SETLK, &range), "F_SETLK");
  ASSERT_EQ(set(holder, F_WRLCK, 10, 10), 0);
  File(on(0) / "f", O_RDONLY).close();
  const File other(on(1) / "f", O_RDWR);
  EXPECT_EQ(set(other, F_WRLCK, 0, 10), 0);
  EXPECT_EQ(set(other, F_WRLCK, 10, 10), EAGAIN);
}

TEST_F(RangeLockTest, FlockAndFcntlLocksIgnoreEachOther) {
  const File first = File::create(on(0) / "f");
  must_lock(LockKind::kFlock, first, F_WRLCK);
  EXPECT_EQ(set(File(on(1) / "f", O_RDWR), F_WRLCK, 0, 0), 0);
}

}  // namespace
}  // namespace warren::testing

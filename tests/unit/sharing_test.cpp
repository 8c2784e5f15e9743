// What keeps nodes that share a file apart: locks, copies of mapped pages, and the job clock.
#include <fmt/format.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "coordinator/requests/lock_table.h"
#include "fs/job_clock.h"
#include "fs/served_pages.h"

namespace warren {
namespace {

using std::string_view_literals::operator""sv;

constexpr auto kUnlock = pb::Lock::NONE;
constexpr auto kRead = pb::Lock::SHARED;
constexpr auto kWrite = pb::Lock::EXCLUSIVE;

pb::Lock lock_of(uint32_t node, pb::Lock::Kind kind, uint64_t begin, uint64_t end) {
  pb::Lock lock;
  lock.set_node(node);
  lock.set_owner(7);
  lock.set_kind(kind);
  lock.set_begin(begin);
  lock.set_end(end);
  return lock;
}

std::string describe(std::vector<pb::Lock> locks) {
  std::sort(locks.begin(), locks.end(),
            [](const auto& a, const auto& b) { return a.begin() < b.begin(); });
  std::string text;
  for (const pb::Lock& lock : locks) {
    text += fmt::format("{}[{},{})", lock.kind() == kRead ? 'r' : 'w', lock.begin(), lock.end());
  }
  return text;
}

TEST(LockTableTest, AnOwnersLocksSplitAndJoin) {
  std::vector<pb::Lock> locks;
  const auto after = [&](pb::Lock::Kind kind, uint64_t begin, uint64_t end) {
    set_lock(locks, lock_of(1, kind, begin, end));
    return describe(locks);
  };
  EXPECT_EQ(after(kWrite, 0, 30), "w[0,30)");
  EXPECT_EQ(after(kRead, 10, 20), "w[0,10)r[10,20)w[20,30)");
  EXPECT_EQ(after(kUnlock, 5, 15), "w[0,5)r[15,20)w[20,30)");
  EXPECT_EQ(after(kRead, 5, 15), "w[0,5)r[5,20)w[20,30)");
  EXPECT_EQ(after(kWrite, 5, 20), "w[0,30)");
  EXPECT_EQ(after(kUnlock, 0, UINT64_MAX), "");
}

TEST(LockTableTest, OnlyAnotherOwnersOverlapWithAWriteLockConflicts) {
  const std::vector locks{lock_of(1, kRead, 10, 20), lock_of(1, kWrite, 30, 40)};
  EXPECT_EQ(find_conflict(locks, lock_of(2, kWrite, 19, 20)), &locks.front());
  EXPECT_EQ(find_conflict(locks, lock_of(2, kRead, 0, 31)), &locks.back());
  EXPECT_EQ(find_conflict(locks, lock_of(2, kWrite, 20, 30)), nullptr);
  EXPECT_EQ(find_conflict(locks, lock_of(2, kUnlock, 0, 50)), nullptr);
  pb::Lock own = lock_of(1, kWrite, 0, 50);
  EXPECT_EQ(find_conflict(locks, own), nullptr);
  own.set_owner(8);
  EXPECT_NE(find_conflict(locks, own), nullptr);
}

TEST(LockTableTest, OtherOwnersAndFlocksAreLeftAlone) {
  std::vector locks{lock_of(1, kWrite, 0, 10)};
  pb::Lock flock = lock_of(2, kWrite, 0, UINT64_MAX);
  flock.set_flock(true);
  EXPECT_EQ(find_conflict(locks, flock), nullptr);
  set_lock(locks, flock);
  set_lock(locks, lock_of(2, kUnlock, 0, UINT64_MAX));
  EXPECT_EQ(locks.size(), 2U);
}

using Ranges = std::vector<Range>;

Range range(uint64_t begin, uint64_t end) { return {Offset{begin}, Offset{end}}; }

class ServedPagesTest : public testing::Test {
 protected:
  Ranges write_back(uint64_t offset, std::string_view data) {
    return pages_.on_write_back(Offset{offset}, data);
  }

  ServedPages pages_{Size{4}};
};

// Any other byte may be stale, and would undo another node's write.
TEST_F(ServedPagesTest, OnlyChangedBytesAreWrittenBackAndOnlyOnce) {
  pages_.on_read({}, "abcdefgh"sv);
  EXPECT_EQ(write_back(0, "XbcYZfgh"), (Ranges{range(0, 1), range(3, 5)}));
  EXPECT_EQ(write_back(0, "XbcYZfgh"), Ranges{});
}

TEST_F(ServedPagesTest, AStoreOfZeroCountsUnlessThePageHadIt) {
  pages_.on_read({}, "abcd\0\0\0\0"sv);
  EXPECT_EQ(write_back(0, "a\0cd\0\0X\0"sv), (Ranges{range(1, 2), range(6, 7)}));
}

TEST_F(ServedPagesTest, AWriteThroughTheCacheIsNoStore) {
  pages_.on_read({}, "abcd"sv);
  pages_.on_write_through(Offset{2}, "123456"sv);
  EXPECT_EQ(write_back(0, "ab12345X"), Ranges{range(7, 8)});
}

TEST_F(ServedPagesTest, AForgottenPageGoesWholeAndTakesNoMemory) {
  pages_.on_read({}, "abcd"sv);
  const uint64_t generation = pages_.start_generation();
  pages_.on_read(Offset{4}, "efgh"sv);
  pages_.forget_before(generation);
  EXPECT_EQ(write_back(0, "abcdefgh"), Ranges{range(0, 4)});
  pages_.forget_before(pages_.start_generation());
  EXPECT_EQ(pages_.memory(), Size{});
}

// If the true time left the bounds, a later write could get an earlier stamp.
TEST(JobClockTest, TheBoundsHoldADriftingCoordinatorsTime) {
  for (const int64_t ppm : {-190, 0, 190}) {
    SCOPED_TRACE(ppm);
    const auto true_time = [&](Instant at) {
      return Stamp{1000h + at.time_since_epoch() + at.time_since_epoch() * ppm / 1'000'000};
    };
    std::mt19937 random(static_cast<unsigned>(ppm));
    const auto up_to = [&](Duration most) { return Duration(random() % most.count()); };
    JobClock clock;
    Instant now;
    for (int trip = 0; trip < 1000; ++trip) {
      const Instant sent = now;
      const Instant read = sent + up_to(1ms);
      now = read + up_to(1ms);
      clock.on_round_trip(sent, true_time(read), now);
      ASSERT_LE(clock.latest(now) - clock.earliest(now), now - sent + 1us);
      now += up_to(4s);
      ASSERT_LE(clock.earliest(now), true_time(now));
      ASSERT_GE(clock.latest(now), true_time(now));
    }
  }
}

TEST(JobClockTest, ASharedClockIsExactUntilANewCoordinatorAnswers) {
  JobClock clock;
  clock.share_clock(5s);
  clock.on_round_trip(Instant{1s}, Stamp{6s}, Instant{2s});
  EXPECT_EQ(clock.earliest(Instant{100s}), Stamp{105s});
  EXPECT_EQ(clock.latest(Instant{100s}), Stamp{105s});

  clock.distrust();
  clock.on_round_trip(Instant{100s}, Stamp{900s}, Instant{100s});
  EXPECT_EQ(clock.earliest(Instant{100s}), Stamp{900s});
  EXPECT_TRUE(clock.is_stale(Instant{101s}));
}

TEST(JobClockTest, StampsFollowAllThatWereSeenOrGiven) {
  JobClock clock;
  clock.share_clock(0s);
  EXPECT_EQ(clock.next_stamp(Instant{1s}), Stamp{1s});
  EXPECT_GT(clock.next_stamp(Instant{1s}), Stamp{1s});
  clock.observe(Stamp{9s});
  EXPECT_GT(clock.next_stamp(Instant{2s}), Stamp{9s});
}

}  // namespace
}  // namespace warren

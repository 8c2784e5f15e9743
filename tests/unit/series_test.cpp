#include <gtest/gtest.h>

#include "fs/create_ahead.h"

namespace warren {
namespace {

TEST(SeriesTest, ContinuesTheOneNumberThatGrows) {
  EXPECT_EQ(next_in_series("8", "9"), "10");
  EXPECT_EQ(next_in_series("9", "10"), "11");
  EXPECT_EQ(next_in_series("frame-0098.png", "frame-0099.png"), "frame-0100.png");
  EXPECT_EQ(next_in_series("file.3.17.dat", "file.3.21.dat"), "file.3.25.dat");
  EXPECT_EQ(next_in_series("1.0.5", "1.1.5"), "1.2.5");
  EXPECT_EQ(next_in_series("part1", "part10"), "part19");
}

TEST(SeriesTest, FindsNoneInOtherNames) {
  for (const auto& [first, second] : {std::pair{"", "1"},
                                      {"a", "b"},
                                      {"7", "7"},
                                      {"8", "7"},
                                      {"1.1", "2.2"},
                                      {"a1", "b2"},
                                      {"f1", "f1.tmp"},
                                      {"1", "99999999999999999999999"}}) {
    EXPECT_EQ(next_in_series(first, second), "") << first << " and " << second;
  }
}

}  // namespace
}  // namespace warren

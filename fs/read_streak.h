#pragma once

#include "warren/units.h"

namespace warren {

// Follows the reads of one file, and says what is worth fetching ahead of them. That is no more
// than has been read in a row, which bounds what a jump wastes.
class ReadStreak {
 public:
  Range on_read(Range read) {
    constexpr Size kMostAhead = 8_MiB;
    constexpr Size kStep = 1_MiB;
    if (read.begin != streak_.end) streak_.begin = fetched_ = read.begin;
    streak_.end = read.end;
    const Offset from = std::max(fetched_, read.end);
    const Offset until = (read.end + std::min(streak_.length(), kMostAhead)).floor(kStep);
    if (streak_.length() < kStep / 2 || until <= from) return {};
    fetched_ = until;
    return {from, until};
  }

 private:
  Range streak_;
  Offset fetched_;
};

}  // namespace warren

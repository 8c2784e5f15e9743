#pragma once

#include <bit>
#include <random>

#include "warren/units.h"

namespace warren::sim {

// The same seed gives the same choices with any standard library, which its distributions do not.
class Random {
 public:
  explicit Random(uint64_t seed) : engine_(seed) {}

  uint64_t next() { return engine_(); }
  uint64_t below(uint64_t count) { return next() % count; }
  uint64_t between(uint64_t least, uint64_t most) { return least + below(most - least + 1); }
  bool percent(uint64_t chance) { return below(100) < chance; }

  // Each order of magnitude is as likely as the next.
  uint64_t spread(uint64_t least, uint64_t most) {
    const uint64_t top = uint64_t{1} << between(std::bit_width(least), std::bit_width(most));
    return between(std::max(least, top / 2), std::min(most, top - 1));
  }
  Duration spread(Duration least, Duration most) {
    return Duration(spread(least.count(), most.count()));
  }

  template <class Items>
  auto& pick(Items& items) {
    return *std::next(items.begin(), below(items.size()));
  }

  template <class Item>
  void shuffle(std::vector<Item>& items) {
    for (size_t left = items.size(); left > 1; --left)
      std::swap(items[left - 1], items[below(left)]);
  }

 private:
  std::mt19937_64 engine_;
};

}  // namespace warren::sim

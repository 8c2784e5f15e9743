#pragma once

#include "link.h"

namespace warren {

// A node's share of a quota: how much it may write before it must ask the coordinator again.
class Allowance {
 public:
  explicit Allowance(Link& link) : link_(link) {}

  // Until this is called there is no limit.
  void enforce() { left_ = Size{}; }
  bool is_enforced() const { return left_.has_value(); }

  bool covers(Size size) const { return !left_ || size <= *left_; }
  void spend(Size size) {
    if (left_) *left_ -= std::min(size, *left_);
  }
  // For a write to `range`. `file` is none for an append. One question is asked at a time: while
  // there is one, this does nothing.
  void ask(FileId file, Range range, Callback<void> done);
  // Another node needs what is left.
  void give_back();

 private:
  Link& link_;
  std::optional<Size> left_;
  bool asking_ = false;
};

}  // namespace warren

#pragma once

#include <optional>

#include "warren/units.h"

namespace warren {

// One line on stderr that is redrawn in place, and erased at the end. Only for a terminal.
class ProgressBar {
 public:
  ProgressBar();
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar();

  bool is_visible() const { return visible_; }
  // `done` may start anywhere: the bar is for what happens from the first call on.
  void show(Size done, Size left, uint64_t steps_left);

 private:
  bool visible_;
  std::optional<Size> done_at_start_;
  Instant started_;
};

}  // namespace warren

#pragma once

#include <optional>

#include "warren/units.h"

namespace warren {

// One line on stderr that is redrawn in place, and erased at the end. Only for a terminal.
class ProgressBar {
 public:
  explicit ProgressBar(const char* verb = "draining");
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar();

  bool is_visible() const { return visible_; }
  // `done` may start anywhere: the bar is for what happens from the first call on.
  void show(Size done, Size left, uint64_t steps_left);
  // Clears the line, until the next `show`.
  void erase() const;

 private:
  const char* verb_;
  bool visible_;
  std::optional<Size> done_at_start_;
  Instant started_;
};

}  // namespace warren

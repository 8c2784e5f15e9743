#include "progress_bar.h"

#include <fmt/format.h>
#include <unistd.h>

#include "warren/text.h"

namespace warren {

ProgressBar::ProgressBar(const char* verb) : verb_(verb), visible_(::isatty(STDERR_FILENO) != 0) {}

ProgressBar::~ProgressBar() { erase(); }

void ProgressBar::erase() const {
  if (done_at_start_) std::ignore = std::fputs("\r\033[K", stderr);
}

void ProgressBar::show(Size done, Size left, uint64_t steps_left) {
  constexpr size_t kWidth = 20;
  const Instant now = std::chrono::steady_clock::now();
  if (!done_at_start_) {
    done_at_start_ = done;
    started_ = now;
  }
  const Size moved = done - std::min(done, *done_at_start_);
  const size_t filled = left == Size{} ? kWidth : moved.bytes * kWidth / (moved + left).bytes;
  std::string detail = left == Size{} ? fmt::format("{} changes", steps_left) : format_size(left);
  detail += " to go";
  if (moved > Size{} && left > Size{}) {
    const double rate =
        static_cast<double>(moved.bytes) / std::chrono::duration<double>(now - started_).count();
    detail += fmt::format(", {}/s, {:.0f} s", format_size({static_cast<uint64_t>(rate)}),
                          static_cast<double>(left.bytes) / rate);
  }
  fmt::print(stderr, "\rwarren: {} [{:<{}}] {}\033[K", verb_, std::string(filled, '#'), kWidth,
             detail);
}

}  // namespace warren

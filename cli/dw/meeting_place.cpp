#include "meeting_place.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <thread>

#include "transfers.h"
#include "warren/text.h"

namespace warren {
namespace {

constexpr Duration kBeat = 1s;
constexpr Duration kMeetingPatience = 120s;

// A copy in may take hours, and not every global has locks that would tell of a death.
[[noreturn]] void beat(const Path& pulse) {
  for (;;) {
    std::ignore = attempt([&] {
      write_at(open_file(pulse, O_WRONLY | O_CREAT | O_APPEND), {}, std::string_view("."), "");
    });
    std::this_thread::sleep_for(kBeat);
  }
}

}  // namespace

MeetingPlace::MeetingPlace(const GlobalDir& global, const std::string& job)
    : global_(global), dir_(JobPaths(job + std::string(kSuffix)).dir) {}

bool MeetingPlace::claim() {
  // Another job that ends may remove `.warren` just after it was found.
  constexpr int kAttempts = 10;
  for (int attempts = 1;; ++attempts) {
    const std::string context = "cannot create " + quote(dir_) + " on global";
    if (const auto made = attempt([this] { make_warren_directory(global_); }); !made)
      throw Failure(system_error(made.error().errnum, context));
    if (::mkdir(path().c_str(), S_IRWXU) == 0) break;
    if (errno == EEXIST) return false;
    if (errno != ENOENT || attempts == kAttempts) check(-1, context);
  }
  heart_.emplace([this]() -> std::string { beat(path() / "pulse"); });
  return true;
}

void MeetingPlace::stop_beating() {
  if (!heart_) return;
  heart_->kill();
  std::ignore = attempt([this] { heart_->result(""); });
  heart_.reset();
}

void MeetingPlace::open() {
  stop_beating();
  open_file(path() / "open", O_WRONLY | O_CREAT);
}

void MeetingPlace::close() {
  stop_beating();
  std::ignore = attempt([this] { open_file(path() / "closed", O_WRONLY | O_CREAT); });
}

bool MeetingPlace::has(const std::string& name) const {
  return global_.status(join_path(dir_, name), true).has_value();
}

void MeetingPlace::await_opening(const Task& keep_waiting) const {
  Instant last_change = std::chrono::steady_clock::now();
  uint64_t beats = 0;
  for (Duration pause = 2ms;; pause = std::min<Duration>(pause * 3 / 2, 500ms)) {
    global_.refresh_parents(dir_ + "/");
    const auto dir = global_.status(dir_, true);
    if (!dir) fail(EIO, "the host that was setting up the shared scratch has given up; see there");
    // Someone else's directory could send this host to someone else's coordinator.
    if (dir->attr.uid() != ::geteuid() || has("closed")) {
      fail(EEXIST, fmt::format("the shared scratch in {} on global has ended, or is another's; run "
                               "`warren dw teardown` where it is kept, or use another --job",
                               quote(dir_)));
    }
    if (has("open")) return;
    const auto pulse = global_.status(join_path(dir_, "pulse"), true);
    const Instant now = std::chrono::steady_clock::now();
    if (pulse && std::exchange(beats, pulse->attr.size()) != beats) last_change = now;
    if (now - last_change > kMeetingPatience)
      fail(ETIMEDOUT, "the host that was setting up the shared scratch has stopped; see there");
    keep_waiting();
    std::this_thread::sleep_for(pause);
  }
}

void MeetingPlace::remove() const {
  remove_tree(path());
  ::rmdir(path().parent_path().c_str());
}

}  // namespace warren

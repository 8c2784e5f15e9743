#include "warren/private_directory.h"

#include <fmt/format.h>
#include <unistd.h>

#include <cstdlib>

#include "warren/mounts.h"
#include "warren/text.h"

namespace warren {
namespace {

Path own_directory_in(const Path& parent) { return parent / fmt::format("warren-{}", ::geteuid()); }

// Whether warren has chosen it, and so makes it on demand.
bool is_own(const Path& base) {
  return base == default_stage() || base == own_directory_in("/tmp");
}

// The highest directory that warren has made, and so may remove.
Path top_of(const Path& base) { return is_own(base) ? base : base / user_name(); }

}  // namespace

Path default_stage() {
  const char* tmpdir = std::getenv("TMPDIR");  // NOLINT(concurrency-mt-unsafe)
  return own_directory_in(tmpdir != nullptr && *tmpdir == '/' ? tmpdir : "/tmp");
}

Path host_base() {
  static const Path base =
      is_remote(default_stage().parent_path()) ? own_directory_in("/tmp") : default_stage();
  return base;
}

Path job_directory_in(const Path& base, const std::string& job) { return base / user_name() / job; }

PrivateDirectory::PrivateDirectory(const Path& base, const std::string& job,
                                   const std::string& name, const std::string& role)
    : base_(std::filesystem::absolute(base)), path_(job_directory_in(base_, job) / name) {
  std::error_code unreachable;
  if (!is_own(base_) && !std::filesystem::is_directory(base_, unreachable)) {
    fail(ENOENT, fmt::format("{} is not a directory; create it, or give {} an existing one",
                             quote(base.native()), role));
  }
  // Another job that ends may remove a parent between two of these steps.
  constexpr int kAttempts = 10;
  for (int attempts = 1;; ++attempts) {
    const auto made = attempt([&] {
      if (is_own(base_)) make_private_directory(base_);
      make_private_directory(path_.parent_path().parent_path());
      make_private_directory(path_.parent_path());
      make_private_directory(path_);
    });
    if (made) break;
    if (made.error().errnum != ENOENT || attempts == kAttempts) {
      fail(made.error().errnum, fmt::format("{}; check {}", made.error().message, role));
    }
  }
  lock_ = try_lock(path_ / "lock");
  if (!lock_) {
    fail(EBUSY, fmt::format("another warren process is using {}; stop it, or choose another name",
                            quote(path_.native())));
  }
}

void PrivateDirectory::remove() {
  lock_ = {};
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
  remove_empty_directories(path_.parent_path(), top_of(base_));
}

void remove_abandoned_directories(const Path& base, const std::string& job,
                                  std::string_view prefix) {
  std::vector<Path> found;
  std::error_code none;
  for (const auto& entry : std::filesystem::directory_iterator(job_directory_in(base, job), none)) {
    if (entry.path().filename().native().starts_with(prefix)) found.push_back(entry);
  }
  for (const Path& dir : found) {
    // One that is locked, or has a live mount in it, stays.
    std::ignore = attempt([&] {
      PrivateDirectory abandoned(base, job, dir.filename(), "--stage");
      for (const auto& entry : std::filesystem::directory_iterator(dir, none)) {
        if (entry.path().filename().native().starts_with("mount")) clear_stale_mount(entry);
      }
      abandoned.remove();
    });
  }
  remove_empty_directories(job_directory_in(base, job), top_of(base));
  remove_empty_directories(base / user_name(), top_of(base));
}

}  // namespace warren

#include "name_cache.h"

#include <absl/strings/str_split.h>
#include <linux/limits.h>
#include <unistd.h>

#include <array>

namespace warren::copying {
namespace {

constexpr int kDirectoryFlags = O_PATH | O_DIRECTORY;
constexpr int kMostLinks = 40;  // As in the kernel.
// A directory that has been forgotten is only asked about again.
constexpr size_t kMostRemembered = 100'000;

}  // namespace

void NameCache::refresh(const Fd& directory) {
  const Status status = cached_status(directory);
  const uint64_t identity = digest({device_of(status), status.stx_ino});
  std::unique_lock lock(mutex_);
  if (refreshed_.contains(identity)) return;
  lock.unlock();
  fresh_status(directory);
  lock.lock();
  if (refreshed_.size() == kMostRemembered) refreshed_.clear();
  refreshed_.insert(identity);
}

Fd NameCache::open_directory(const Path& root, std::string_view path, bool follow) {
  constexpr std::string_view kContext = "open the directory";
  Fd at(::open(root.c_str(), kDirectoryFlags | O_CLOEXEC));
  if (!at) {
    const Fd parent = open_file(root.has_parent_path() ? root.parent_path() : ".", kDirectoryFlags);
    at = open_at(parent, root.filename().c_str(), kDirectoryFlags, kContext);
  }
  refresh(at);
  const std::vector<std::string> steps = absl::StrSplit(std::string(path), '/', absl::SkipEmpty());
  for (const std::string& step : steps) {
    if (follow) refresh_way(at, step);
    at = open_at(at, step.c_str(), kDirectoryFlags | (follow ? 0 : O_NOFOLLOW), kContext);
    refresh(at);
  }
  return at;
}

void NameCache::refresh_way(const Fd& from, const Path& path) {
  int links_left = kMostLinks;
  // Whoever uses the path reports what is wrong with it.
  std::ignore = attempt([&] { refresh_way(from, path, links_left); });
}

// NOLINTNEXTLINE(misc-no-recursion): `links_left` bounds it.
void NameCache::refresh_way(const Fd& from, const Path& path, int& links_left) {
  Fd reached;
  for (const Fd* at = &from; const Path& step : path) {
    if (!step.is_absolute()) refresh(*at);
    std::array<char, PATH_MAX> link;  // NOLINT(*-member-init): the kernel fills it.
    const ssize_t size = ::readlinkat(at->get(), step.c_str(), link.data(), link.size());
    if (size > 0 && links_left-- > 0) refresh_way(*at, std::string(link.data(), size), links_left);
    reached = Fd(::openat(at->get(), step.c_str(), kDirectoryFlags | O_CLOEXEC));
    if (!reached) return;
    at = &reached;
  }
}

}  // namespace warren::copying

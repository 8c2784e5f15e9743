#include "status.h"

#include <dirent.h>
#include <linux/limits.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include <array>
#include <vector>

#include "names.h"
#include "warren/checksum.h"

namespace warren::copying {
namespace {

Status status_of(const Fd& file, int flags) {
  Status status{};
  check(::statx(file.get(), "", AT_EMPTY_PATH | flags, STATX_BASIC_STATS, &status), "stat");
  return status;
}

}  // namespace

std::optional<Status> look_up(int directory, const char* name, bool follow) {
  Status status{};
  const int flags = AT_STATX_FORCE_SYNC | (follow ? 0 : AT_SYMLINK_NOFOLLOW);
  if (::statx(directory, name, flags, STATX_BASIC_STATS, &status) == 0) return status;
  if (errno != ENOENT) check(-1, "stat");
  return std::nullopt;
}

Status fresh_status(const Fd& file) { return status_of(file, AT_STATX_FORCE_SYNC); }
Status cached_status(const Fd& file) { return status_of(file, AT_STATX_DONT_SYNC); }
Status status_at_open(const Fd& file) { return status_of(file, AT_STATX_SYNC_AS_STAT); }

uint64_t device_of(const Status& status) {
  return makedev(status.stx_dev_major, status.stx_dev_minor);
}

bool same_inode(const Status& a, const Status& b) {
  return a.stx_ino == b.stx_ino && device_of(a) == device_of(b);
}

uint64_t digest(std::initializer_list<uint64_t> numbers) {
  return checksum(
      {reinterpret_cast<const char*>(numbers.begin()), numbers.size() * sizeof(uint64_t)});
}

uint64_t version_of(const Status& status) {
  return digest({status.stx_ino, status.stx_size, static_cast<uint64_t>(status.stx_mtime.tv_sec),
                 status.stx_mtime.tv_nsec});
}

Fd open_at(const Fd& directory, const char* name, int flags, std::string_view context,
           mode_t mode) {
  int fd = ::openat(directory.get(), name, flags | O_CLOEXEC, mode);
  if (fd < 0 && (errno == ENOENT || errno == ENOTDIR || errno == ESTALE)) {
    fresh_status(directory);
    fd = ::openat(directory.get(), name, flags | O_CLOEXEC, mode);
  }
  return Fd(check(fd, context));
}

std::string read_directory(const Fd& directory) {
  const Fd stream = open_at(directory, ".", O_RDONLY | O_DIRECTORY, "open the directory");
  fresh_status(stream);  // Opening "." does not make an NFS client check the listing that it has.
  std::string names;
  std::vector<std::pair<ino64_t, size_t>> starts;
  alignas(dirent64) std::array<char, 65536> block;  // NOLINT(*-member-init): the kernel fills it.
  while (const ssize_t size =
             check(::getdents64(stream.get(), block.data(), block.size()), "read the directory")) {
    for (ssize_t at = 0; at < size;) {
      const auto* entry = reinterpret_cast<const dirent64*>(&block.at(at));
      at += entry->d_reclen;
      const std::string_view name = entry->d_name;
      if (name == "." || name == "..") continue;
      starts.emplace_back(entry->d_ino, names.size());
      add_name(names, name);
    }
  }
  std::sort(starts.begin(), starts.end());
  std::string sorted;
  sorted.reserve(names.size());
  for (const auto& [inode, start] : starts) add_name(sorted, &names[start]);
  return sorted;
}

std::string read_link(const Fd& directory, const char* name) {
  std::array<char, PATH_MAX> text;  // NOLINT(*-member-init): the kernel fills it.
  const ssize_t size = ::readlinkat(directory.get(), name, text.data(), text.size());
  return {text.data(), static_cast<size_t>(check(size, "read the link"))};
}

}  // namespace warren::copying

#include "warren/global_dir.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <linux/limits.h>
#include <linux/magic.h>
#include <sys/statfs.h>
#include <sys/sysmacros.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "nfs_generation.h"
#include "warren/text.h"

namespace warren {
namespace {

constexpr size_t kMaxLabel = 128;
constexpr unsigned kStatusMask = STATX_BASIC_STATS | STATX_BTIME;

int64_t nanoseconds_of(statx_timestamp time) { return to_nanoseconds({time.tv_sec, time.tv_nsec}); }

// `found` is the status of `path` in `dir`.
FileStatus convert(const struct statx& found, int dir, const char* path) {
  FileStatus status;
  status.attr.set_mode(found.stx_mode);
  status.attr.set_uid(found.stx_uid);
  status.attr.set_gid(found.stx_gid);
  status.attr.set_nlink(found.stx_nlink);
  status.attr.set_size(found.stx_size);
  status.attr.set_blocks(found.stx_blocks);
  status.attr.set_rdev(makedev(found.stx_rdev_major, found.stx_rdev_minor));
  status.attr.set_ino(found.stx_ino);
  status.attr.set_atime(nanoseconds_of(found.stx_atime));
  status.attr.set_mtime(nanoseconds_of(found.stx_mtime));
  status.attr.set_ctime(nanoseconds_of(found.stx_ctime));
  status.device = makedev(found.stx_dev_major, found.stx_dev_minor);
  status.identity.set_inode(found.stx_ino);
  if ((found.stx_mask & STATX_BTIME) != 0) {
    status.identity.set_birth(nanoseconds_of(found.stx_btime));
  } else {
    status.identity.set_generation(nfs_generation(dir, path, found.stx_ino));
  }
  return status;
}

[[noreturn]] void fail_on(std::string_view verb, std::string_view path) {
  const int error = errno;
  throw Failure(system_error(error, fmt::format("cannot {} {} on global", verb, quote(path))));
}

}  // namespace

void check_label(std::string_view what, std::string_view name) {
  const auto allowed = [](unsigned char c) {
    return absl::ascii_isalnum(c) || c == '.' || c == '_' || c == '-';
  };
  if (name.empty() || name.size() > kMaxLabel || name.starts_with('.') ||
      !std::all_of(name.begin(), name.end(), allowed)) {
    fail(EINVAL, fmt::format("{} cannot be a {}; use up to {} letters, digits, '.', '_' and '-', "
                             "and do not start with '.'",
                             quote(name), what, kMaxLabel));
  }
}

FileStatus status_of(const Fd& file) {
  struct statx found {};
  check(::statx(file.get(), "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, kStatusMask, &found), "statx");
  return convert(found, file.get(), "");
}

GlobalDir::GlobalDir(const Path& path) {
  fd_ = Fd(::open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (const int errnum = errno; !fd_) {
    fail(errnum, system_error(errnum, "cannot use " + quote(path.native()) + " as global").message +
                     "; give --global an existing directory");
  }
  struct statfs filesystem {};
  check(::fstatfs(fd_.get(), &filesystem), "statfs");
  is_nfs_ = filesystem.f_type == NFS_SUPER_MAGIC;
  is_local_ = filesystem.f_type == EXT4_SUPER_MAGIC || filesystem.f_type == XFS_SUPER_MAGIC ||
              filesystem.f_type == TMPFS_MAGIC;
}

GlobalDir::Location GlobalDir::locate(std::string_view path) const {
  constexpr size_t kLongest = PATH_MAX - 64;
  Location location{{}, fd_.path()};
  while (path.size() > kLongest) {
    const size_t slash = path.rfind('/', kLongest);
    require(slash != std::string_view::npos, ENAMETOOLONG);
    location.ancestor = open_file(location.path / path.substr(0, slash), O_PATH | O_DIRECTORY);
    location.path = location.ancestor.path();
    path.remove_prefix(slash + 1);
  }
  location.path /= path.empty() ? "." : path;
  return location;
}

Fd GlobalDir::open(std::string_view path, int flags, mode_t mode) const {
  Fd file(::open(locate(path).c_str(), flags | O_CLOEXEC | O_NOFOLLOW, mode));
  if (!file) fail_on("open", path);
  return file;
}

std::optional<FileStatus> GlobalDir::status(std::string_view path, bool ask_server) const {
  const int flags = AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH | (ask_server ? AT_STATX_FORCE_SYNC : 0);
  struct statx found {};
  // Relative to global, or else absolute.
  const Location location = path.size() < PATH_MAX ? Location{{}, path} : locate(path);
  if (::statx(fd_.get(), location.c_str(), flags, kStatusMask, &found) == 0) {
    return convert(found, fd_.get(), location.c_str());
  }
  if (errno == ENOENT || errno == ENOTDIR || errno == ESTALE) return std::nullopt;
  fail_on("examine", path);
}

pb::Xattrs GlobalDir::xattrs(std::string_view path) const {
  const Location location = locate(path);
  std::string buffer(XATTR_LIST_MAX, '\0');
  const ssize_t length = ::llistxattr(location.c_str(), buffer.data(), buffer.size());
  if (length < 0 && errno != EOPNOTSUPP && errno != EACCES) fail_on("list attributes of", path);
  const std::vector<std::string> names = absl::StrSplit(
      buffer.substr(0, std::max<ssize_t>(length, 0)), absl::ByChar('\0'), absl::SkipEmpty());
  pb::Xattrs xattrs;
  for (const std::string& name : names) {
    const ssize_t size = ::lgetxattr(location.c_str(), name.c_str(), buffer.data(), buffer.size());
    if (size < 0) continue;  // Gone meanwhile, or not this user's to read.
    pb::Xattr& xattr = *xattrs.add_entries();
    xattr.set_name(name);
    xattr.set_value(buffer.data(), size);
  }
  return xattrs;
}

void GlobalDir::refresh_parents(std::string_view path) const {
  for (size_t slash = 0; slash != std::string_view::npos; slash = path.find('/', slash + 1)) {
    if (!status(path.substr(0, slash), true)) return;
  }
}

void make_warren_directory(const GlobalDir& global) {
  // Other users' jobs may share global, and need the same rights in this directory as in global.
  const pb::Attr root = status_of(global.fd()).attr;
  const mode_t shared = (root.mode() & (ACCESSPERMS | S_ISGID)) | S_ISVTX;
  const Path warren_dir = global.locate(kWarrenDir).path;
  if (::mkdir(warren_dir.c_str(), shared) == 0) {
    std::ignore = ::chown(warren_dir.c_str(), -1, root.gid());
    ::chmod(warren_dir.c_str(), shared);  // Whatever the umask.
  } else if (errno != EEXIST) {
    check(-1, "cannot create it");
  }
}

std::string join_path(std::string_view dir, std::string_view name) {
  return dir.empty() ? std::string(name) : fmt::format("{}/{}", dir, name);
}

std::string parent_path(std::string_view path) {
  const size_t slash = path.rfind('/');
  return std::string(path.substr(0, slash == std::string_view::npos ? 0 : slash));
}

}  // namespace warren

#include "attributes.h"

#include <fcntl.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <array>

#include "backing.h"

namespace warren {

bool make_file(const Path& path, const pb::Attr& attr, const std::string& link_target) {
  const mode_t mode = attr.mode();
  const int result = S_ISDIR(mode)   ? ::mkdir(path.c_str(), mode & ALLPERMS)
                     : S_ISLNK(mode) ? ::symlink(link_target.c_str(), path.c_str())
                                     : ::mknod(path.c_str(), mode, attr.rdev());
  return (result == 0 || errno != EEXIST) && check(result, "create") == 0;
}

void change_attributes(const Path& path, const pb::AttrChange& change) {
  constexpr auto kSame = static_cast<uid_t>(-1);
  if (change.has_uid() || change.has_gid()) {
    check(::lchown(path.c_str(), change.has_uid() ? change.uid() : kSame,
                   change.has_gid() ? change.gid() : kSame),
          "chown");
  }
  if (change.has_mode()) check(::chmod(path.c_str(), change.mode()), "chmod");
  if (!change.has_atime() && !change.has_mtime()) return;
  constexpr timespec kOmit{0, UTIME_OMIT};
  const std::array times{change.has_atime() ? to_timespec(change.atime()) : kOmit,
                         change.has_mtime() ? to_timespec(change.mtime()) : kOmit};
  if (::utimensat(AT_FDCWD, path.c_str(), times.data(), AT_SYMLINK_NOFOLLOW) == 0) return;
  // Someone else's file takes no time but the present.
  if (errno != EPERM) check(-1, "set times");
  ::utimensat(AT_FDCWD, path.c_str(), nullptr, AT_SYMLINK_NOFOLLOW);
}

void change_xattr_on(const Path& path, const pb::XattrChange& change) {
  const char* name = change.name().c_str();
  if (change.has_value()) {
    const std::string& value = change.value();
    if (::lsetxattr(path.c_str(), name, value.data(), value.size(), 0) == 0) return;
    const Error error = system_error(errno, "setxattr");
    // A mount that gives all its files one SELinux label lists that, but takes none.
    std::string present(value.size() + 1, '\0');
    const ssize_t length = ::lgetxattr(path.c_str(), name, present.data(), present.size());
    if (length < 0 || present.substr(0, length) != value) throw Failure(error);
  } else if (::lremovexattr(path.c_str(), name) != 0 && errno != ENODATA && errno != EOPNOTSUPP) {
    check(-1, "removexattr");
  }
}

void match_attributes(const Path& path, const pb::Attr& now, const pb::Attr& wanted,
                      const pb::Xattrs& xattrs) {
  // The owner comes first, because changing it drops set-id bits and capabilities.
  pb::AttrChange owner;
  if (now.uid() != wanted.uid()) owner.set_uid(wanted.uid());
  if (now.gid() != wanted.gid()) owner.set_gid(wanted.gid());
  change_attributes(path, owner);
  for (const pb::Xattr& xattr : xattrs.entries()) {
    pb::XattrChange change;
    change.set_name(xattr.name());
    change.set_value(xattr.value());
    with_owner_access(path, [&] { change_xattr_on(path, change); });
  }
  pb::AttrChange rest;
  const bool disturbed = owner.ByteSizeLong() != 0 || !xattrs.entries().empty();
  if ((now.mode() != wanted.mode() || disturbed) && !S_ISLNK(wanted.mode())) {
    rest.set_mode(wanted.mode() & ALLPERMS);
  }
  rest.set_atime(wanted.atime());
  rest.set_mtime(wanted.mtime());
  change_attributes(path, rest);
}

}  // namespace warren

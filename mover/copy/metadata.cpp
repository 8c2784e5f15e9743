#include "metadata.h"

#include <fmt/format.h>
#include <fnmatch.h>
#include <linux/limits.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <fstream>
#include <sstream>

#include "names.h"
#include "warren/text.h"
#include "warren/xattrs.h"

namespace warren::copying {
namespace {

// Linux 6.13 has this call, which spares a rerun half its time: the way through /proc is long.
#if defined(__x86_64__) || defined(__aarch64__) || defined(__powerpc64__)
constexpr long kListxattrat = 465;
#else
constexpr long kListxattrat = 0;
#endif

constexpr std::string_view kNfs4Acl = "system.nfs4_acl";

// Lustre keeps a file's layout and identity in these.
constexpr std::array<std::string_view, 11> kLustreXattrs{
    "trusted.som", "trusted.lov",          "trusted.lma",  "trusted.lmv",
    "trusted.dmv", "trusted.link",         "trusted.fid",  "trusted.version",
    "trusted.hsm", "trusted.lfsck_bitmap", "trusted.dummy"};

bool is_acl(std::string_view name) {
  return name == kAccessAcl || name == kDefaultAcl || name == kNfs4Acl;
}

// Where a filesystem has these at all, every file has them. They go across where they can.
bool is_ambient(std::string_view name) { return name == kNfs4Acl || name == "security.selinux"; }

// Runs a call that fills a buffer. The kernel allocates as much as it is offered, so start small.
template <class Call>
std::optional<std::string> fetch(const Call& call, std::string_view context) {
  std::array<char, 512> small;  // NOLINT(*-member-init): the kernel fills it.
  ssize_t size = call(small.data(), small.size());
  if (size >= 0) return std::string(small.data(), size);
  if (errno == ERANGE) {
    std::string large(XATTR_SIZE_MAX, '\0');
    if ((size = call(large.data(), large.size())) >= 0) return large.substr(0, size);
  }
  if (errno != EOPNOTSUPP && errno != ENODATA) check(-1, context);
  return std::nullopt;
}

std::vector<std::string> read_libattr_skips() {
  std::vector<std::string> patterns;
  std::ifstream file("/etc/xattr.conf");
  for (std::string line; std::getline(file, line);) {
    std::string pattern;
    std::string action;
    std::istringstream(line.substr(0, line.find('#'))) >> pattern >> action;
    if (action == "skip") patterns.push_back(pattern);
  }
  return patterns;
}

// A set-id bit would give the copy another's rights than the original had.
mode_t mode_for(const Status& source, uid_t user, gid_t group) {
  return source.stx_mode & ALLPERMS & ~(user == source.stx_uid ? 0 : S_ISUID) &
         ~(group == source.stx_gid || S_ISDIR(source.stx_mode) ? 0 : S_ISGID);
}

bool lacks(const Xattrs& target, const std::string& name, const std::string& value) {
  const auto found = target.find(name);
  return found == target.end() || found->second != value;
}

}  // namespace

Inode::Inode(const Fd& file, bool is_open) : fd_(file.get()), is_open_(is_open) {}

Inode::Inode(const Fd& directory, const char* name, bool follow)
    : fd_(directory.get()), name_(name), follow_(follow) {}

std::string Inode::path() const {
  return name_ == nullptr ? fmt::format("/proc/self/fd/{}", fd_)
                          : fmt::format("/proc/self/fd/{}/{}", fd_, name_);
}

std::string Inode::list_xattrs() const {
  static std::atomic<bool> has_listxattrat = kListxattrat != 0;
  const auto call = [this](char* buffer, size_t size) -> ssize_t {
    if (is_open_) return ::flistxattr(fd_, buffer, size);
    if (name_ != nullptr && has_listxattrat) {
      const long result =
          ::syscall(kListxattrat, fd_, name_, follow_ ? 0 : AT_SYMLINK_NOFOLLOW, buffer, size);
      if (result >= 0 || (errno != ENOSYS && errno != EPERM)) return result;
      has_listxattrat = false;
    }
    return (follow_ ? ::listxattr : ::llistxattr)(path().c_str(), buffer, size);
  };
  return fetch(call, "list xattrs").value_or("");
}

std::optional<std::string> Inode::get_xattr(const char* name) const {
  const auto call = [&](char* buffer, size_t size) {
    if (is_open_) return ::fgetxattr(fd_, name, buffer, size);
    return (follow_ ? ::getxattr : ::lgetxattr)(path().c_str(), name, buffer, size);
  };
  return fetch(call, "read an xattr");
}

int Inode::set_xattr(const std::string& name, const std::string& value) const {
  return is_open_ ? ::fsetxattr(fd_, name.c_str(), value.data(), value.size(), 0)
                  : ::setxattr(path().c_str(), name.c_str(), value.data(), value.size(), 0);
}

int Inode::remove_xattr(const std::string& name) const {
  return is_open_ ? ::fremovexattr(fd_, name.c_str()) : ::removexattr(path().c_str(), name.c_str());
}

int Inode::set_owner(uid_t user, gid_t group) const {
  return ::fchownat(fd_, "", user, group, AT_EMPTY_PATH);
}

int Inode::set_mode(mode_t mode) const {
  return is_open_ ? ::fchmod(fd_, mode) : ::chmod(path().c_str(), mode);
}

int Inode::set_times(const Status& like) const {
  const std::array times{time_of(like.stx_atime), time_of(like.stx_mtime)};
  return is_open_ ? ::futimens(fd_, times.data())
                  : ::utimensat(AT_FDCWD, path().c_str(), times.data(), 0);
}

bool has_default_acl(const Fd& directory) {
  return ::getxattr(directory.path().c_str(), std::string(kDefaultAcl).c_str(), nullptr, 0) > 0;
}

MetadataRules::MetadataRules(const CopyOptions& options)
    : options_(options), user_(::geteuid()), groups_(1 + ::getgroups(0, nullptr), ::getegid()) {
  check(::getgroups(static_cast<int>(groups_.size() - 1), groups_.data() + 1), "getgroups");
  if (options.xattrs == CopyOptions::Xattrs::libattr) libattr_skips_ = read_libattr_skips();
}

bool MetadataRules::keeps(const std::string& xattr) const {
  using Choice = CopyOptions::Xattrs;
  if (is_ambient(xattr) && !options_.preserve) return false;
  if (is_acl(xattr)) return options_.acls && (options_.preserve || options_.xattrs != Choice::none);
  if (user_ != 0 && (xattr.starts_with("security.") || xattr.starts_with("trusted."))) return false;
  if (options_.xattrs == Choice::non_lustre) {
    return !xattr.starts_with("lustre.") && std::ranges::count(kLustreXattrs, xattr) == 0;
  }
  return options_.xattrs != Choice::none &&
         std::ranges::none_of(libattr_skips_, [&](const std::string& pattern) {
           return ::fnmatch(pattern.c_str(), xattr.c_str(), 0) == 0;
         });
}

Xattrs MetadataRules::read(const Inode& file, const Xattrs* source) const {
  Xattrs xattrs;
  if (options_.xattrs == CopyOptions::Xattrs::none && !(options_.preserve && options_.acls)) {
    return xattrs;
  }
  for_each_name(file.list_xattrs(), [&](std::string_view listed) {
    const std::string name(listed);
    if (!keeps(name)) return;
    if (source != nullptr && !source->contains(name)) {
      if (options_.preserve && !is_ambient(name)) xattrs[name];  // Only to be removed.
    } else if (auto value = file.get_xattr(name.c_str())) {
      xattrs[name] = std::move(*value);
    }
  });
  return xattrs;
}

Metadata MetadataRules::of_source(const Inode& file, const Status& status) const {
  return {status, read(file, nullptr)};
}

Metadata MetadataRules::of_target(const Inode& file, const Status& status,
                                  const Metadata& source) const {
  return {status, read(file, &source.xattrs)};
}

// Only root can give a file away, and others can give it only to a group of their own.
uid_t MetadataRules::user_for(const Status& source, uid_t now) const {
  return options_.preserve && user_ == 0 ? source.stx_uid : now;
}

gid_t MetadataRules::group_for(const Status& source, gid_t now) const {
  const bool allowed = user_ == 0 || std::ranges::count(groups_, source.stx_gid) != 0;
  return options_.preserve && allowed ? source.stx_gid : now;
}

bool MetadataRules::match(const Metadata& source, const Metadata& target) const {
  const Status& now = target.status;
  const auto is_met = [&](const auto& xattr) {
    return !lacks(target.xattrs, xattr.first, xattr.second) ||
           (is_ambient(xattr.first) && !target.xattrs.contains(xattr.first));
  };
  return now.stx_uid == user_for(source.status, now.stx_uid) &&
         now.stx_gid == group_for(source.status, now.stx_gid) &&
         (S_ISLNK(now.stx_mode) ||
          (now.stx_mode & ALLPERMS) == mode_for(source.status, now.stx_uid, now.stx_gid)) &&
         std::ranges::all_of(source.xattrs, is_met) &&
         std::ranges::all_of(
             target.xattrs, [&](const auto& xattr) { return source.xattrs.contains(xattr.first); });
}

mode_t MetadataRules::first_mode(const Metadata& source, const Status& directory,
                                 bool inherits_acl) const {
  const gid_t group = (directory.stx_mode & S_ISGID) != 0 ? directory.stx_gid : groups_[0];
  const bool is_plain =
      source.xattrs.empty() && !inherits_acl && group == group_for(source.status, group);
  return is_plain ? source.status.stx_mode & ACCESSPERMS : S_IRUSR | S_IWUSR;
}

Result<void> MetadataRules::apply(const Metadata& source, const Inode& file, const Metadata& target,
                                  bool set_times) const {
  Result<void> result;
  const auto note = [&](int returned, std::string_view verb, std::string_view xattr = {}) {
    const int errnum = errno;
    if (returned == 0 || !result || is_ambient(xattr)) return returned == 0;
    Error error =
        system_error(errnum, fmt::format("{}{}", verb, xattr.empty() ? "" : quote(xattr)));
    if (!xattr.empty() && errnum == EOPNOTSUPP) {
      error.message +=
          is_acl(xattr) ? "; --no-acls leaves ACLs out" : "; --xattrs none leaves xattrs out";
    }
    result = error;
    return false;
  };
  const Status& now = target.status;
  uid_t user = user_for(source.status, now.stx_uid);
  gid_t group = group_for(source.status, now.stx_gid);
  // The owner comes first, because changing it drops set-id bits and capabilities.
  const bool new_owner = user != now.stx_uid || group != now.stx_gid;
  if (new_owner && !note(file.set_owner(user, group), "set the owner")) {
    user = now.stx_uid;
    group = now.stx_gid;
  }
  const bool new_xattrs = source.xattrs != target.xattrs || (new_owner && !source.xattrs.empty());
  const bool has_mode = !S_ISLNK(now.stx_mode);
  if (new_xattrs) {
    if (has_mode && (now.stx_mode & S_IWUSR) == 0)
      file.set_mode((now.stx_mode & ACCESSPERMS) | S_IWUSR);
    for (const auto& [name, value] : target.xattrs) {
      if (source.xattrs.contains(name)) continue;
      note(file.remove_xattr(name) == 0 || errno == ENODATA ? 0 : -1, "remove the xattr ", name);
    }
    // An ACL may take away the right to set the others.
    for (const bool acls : {false, true}) {
      for (const auto& [name, value] : source.xattrs) {
        if (is_acl(name) == acls && name != kNfs4Acl)
          note(file.set_xattr(name, value), "set the xattr ", name);
      }
    }
  }
  // What is made in a shared directory stays with its group, as it would under cp.
  const mode_t inherited = S_ISDIR(now.stx_mode) && !options_.preserve ? now.stx_mode & S_ISGID : 0;
  const mode_t mode = mode_for(source.status, user, group) | inherited;
  const bool new_mode = has_mode && (new_xattrs || mode != (now.stx_mode & ALLPERMS) ||
                                     (new_owner && (mode & ~ACCESSPERMS) != 0));
  if (new_mode) note(file.set_mode(mode), "set the mode");
  if (const auto acl = source.xattrs.find(std::string(kNfs4Acl));
      new_mode && acl != source.xattrs.end()) {
    file.set_xattr(acl->first, acl->second);  // After the mode, which would rewrite it.
  }
  if (options_.preserve && set_times) note(file.set_times(source.status), "set the times");
  return result;
}

}  // namespace warren::copying

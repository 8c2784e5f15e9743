#pragma once

#include <map>
#include <vector>

#include "status.h"
#include "warren/copy.h"

namespace warren::copying {

// A file for the calls that have one form for a descriptor and another for a path.
class Inode {
 public:
  // `is_open` is false for an O_PATH descriptor, which may be a symlink's.
  Inode(const Fd& file, bool is_open);
  // `name` must outlive it.
  Inode(const Fd& directory, const char* name, bool follow);

  std::string list_xattrs() const;
  std::optional<std::string> get_xattr(const char* name) const;
  // These return what the system call does. Only for an Inode that has a descriptor.
  int set_xattr(const std::string& name, const std::string& value) const;
  int remove_xattr(const std::string& name) const;
  int set_owner(uid_t user, gid_t group) const;
  int set_mode(mode_t mode) const;
  int set_times(const Status& like) const;

 private:
  std::string path() const;

  int fd_;
  bool is_open_ = false;
  const char* name_ = nullptr;  // If `fd_` is only its directory.
  bool follow_ = true;
};

using Xattrs = std::map<std::string, std::string>;

struct Metadata {
  Status status;
  Xattrs xattrs;
};

// Which owners, modes, times, xattrs and ACLs a copy keeps, given its options and its privileges.
class MetadataRules {
 public:
  explicit MetadataRules(const CopyOptions& options);

  Metadata of_source(const Inode& file, const Status& status) const;
  Metadata of_target(const Inode& file, const Status& status, const Metadata& source) const;

  bool match(const Metadata& source, const Metadata& target) const;
  // The mode to create a file with. It never lets in anyone whom the finished file will keep out.
  mode_t first_mode(const Metadata& source, const Status& directory, bool inherits_acl) const;
  // Makes only the calls that are needed. It does all that it can, and returns the first error.
  Result<void> apply(const Metadata& source, const Inode& file, const Metadata& target,
                     bool set_times) const;

 private:
  bool keeps(const std::string& xattr) const;
  Xattrs read(const Inode& file, const Xattrs* source) const;
  uid_t user_for(const Status& source, uid_t now) const;
  gid_t group_for(const Status& source, gid_t now) const;

  const CopyOptions& options_;
  uid_t user_;
  std::vector<gid_t> groups_;               // The effective one first.
  std::vector<std::string> libattr_skips_;  // Shell patterns.
};

bool has_default_acl(const Fd& directory);

}  // namespace warren::copying

#include "permissions.h"

#include <unistd.h>

namespace warren {

mode_t without_set_id(mode_t mode) {
  // Without the group's execute bit, set-group-id grants nothing.
  return mode & ~((mode & S_IXGRP) != 0 ? S_ISUID | S_ISGID : S_ISUID);
}

bool Permissions::allows(const Inode& inode, int mask) const {
  const mode_t mode = inode.attr.mode();
  int granted = inode.access;
  if (user_.privileged && !inode.is_directory()) {
    granted = (granted & ~X_OK) | ((mode & (S_IXUSR | S_IXGRP | S_IXOTH)) != 0 ? X_OK : 0);
  } else if (!user_.privileged && owns(inode)) {
    granted = static_cast<int>(mode >> 6U);
  }
  return (granted & mask) == mask;
}

bool Permissions::is_in_group(gid_t gid) const {
  return user_.privileged || gid == user_.gid ||
         std::find(user_.groups.begin(), user_.groups.end(), gid) != user_.groups.end();
}

void Permissions::require_removable(const Inode& dir, const Inode& child) const {
  require_access(dir, W_OK | X_OK);
  require((dir.attr.mode() & S_ISVTX) == 0 || owns(dir) || owns(child), EPERM);
}

pb::AttrChange Permissions::vet(const Inode& inode, const pb::SetAttr& request,
                                const pb::Caller& caller) const {
  pb::AttrChange change = request.change();
  const pb::Attr& attr = inode.attr;
  if (change.has_uid())
    require(user_.privileged || (owns(inode) && change.uid() == attr.uid()), EPERM);
  if (change.has_gid()) {
    require(owns(inode) && (change.gid() == attr.gid() || is_in_group(change.gid())), EPERM);
  }
  if (change.has_mode()) {
    require(owns(inode), EPERM);
    require(!S_ISLNK(attr.mode()), EOPNOTSUPP);
    const bool keeps_gid = is_in_group(change.has_gid() ? change.gid() : attr.gid());
    change.set_mode(change.mode() & (keeps_gid ? ALLPERMS : ALLPERMS & ~S_ISGID));
  }
  if (change.has_atime() || change.has_mtime()) require(owns(inode), EPERM);
  if ((request.atime_now() || request.mtime_now()) && !owns(inode) && !request.has_size()) {
    require_access(inode, W_OK);
  }
  if (request.has_size() && !request.through_handle()) require_access(inode, W_OK);

  const bool loses_set_id = change.has_uid() || change.has_gid() || caller.unprivileged();
  if (loses_set_id && !change.has_mode() && !inode.is_directory() &&
      without_set_id(attr.mode()) != attr.mode() && owns(inode)) {
    change.set_mode(without_set_id(attr.mode()) & ALLPERMS);
  }
  return change;
}

void Permissions::assign_owner(const Inode& dir, const pb::Caller& caller, pb::Attr& attr) const {
  attr.set_uid(user_.privileged ? caller.uid() : user_.uid);
  attr.set_gid(is_in_group(caller.gid()) ? caller.gid() : user_.gid);
  if (S_ISDIR(attr.mode())) attr.set_mode(attr.mode() & ~(S_ISUID | S_ISGID));
  if ((dir.attr.mode() & S_ISGID) == 0) return;
  attr.set_gid(dir.attr.gid());
  if (S_ISDIR(attr.mode())) attr.set_mode(attr.mode() | S_ISGID);
}

}  // namespace warren

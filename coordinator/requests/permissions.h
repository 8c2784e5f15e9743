#pragma once

#include "coordinator/state/state.h"
#include "warren/global.h"

namespace warren {

// What global would let the job's user do. A change that it would refuse must fail at the call,
// because by the time it drains nobody is there to hear. The `require` methods throw the errno.
class Permissions {
 public:
  explicit Permissions(const Capabilities& user) : user_(user) {}

  bool allows(const Inode& inode, int mask) const;
  bool owns(const Inode& inode) const { return user_.privileged || inode.attr.uid() == user_.uid; }
  bool is_in_group(gid_t gid) const;

  void require_access(const Inode& inode, int mask) const { require(allows(inode, mask), EACCES); }
  void require_removable(const Inode& dir, const Inode& child) const;
  // Checks a change of attributes, and adds what it implies for the set-id bits.
  pb::AttrChange vet(const Inode& inode, const pb::SetAttr& request,
                     const pb::Caller& caller) const;
  // Sets the owner and group of a new file in `dir`, and the set-id bits that follow.
  void assign_owner(const Inode& dir, const pb::Caller& caller, pb::Attr& attr) const;

 private:
  const Capabilities& user_;
};

// The mode after a write or a change of owner has taken its privileges.
mode_t without_set_id(mode_t mode);

}  // namespace warren

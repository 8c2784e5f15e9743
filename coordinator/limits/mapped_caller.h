#pragma once

#include "coordinator/context.h"
#include "warren/nodemap_rules.h"

namespace warren {

// Turns the ids in a request into global's. Throws if the caller is unknown and that is denied.
void map_request(const pb::Rules& rules, pb::Request& request);
// Turns the ids in a reply into the node's.
void map_reply(const pb::Rules& rules, pb::Reply& reply);

// What the caller of a request may do, as the user that it has been mapped to.
//
// A node's kernel checks by the node's own ids and lets its root do anything, and the handlers
// check only what the job's user may. The `require` methods throw the errno.
class MappedCaller {
 public:
  // The call's request has been through `map_request`.
  MappedCaller(Context& context, const pb::Rules& rules, const Call& call);

  // Its node's ids are global's, or it is root and stays so.
  bool is_exempt() const { return !maps_ids(rules_) || uid_ == 0; }
  // Without the file's xattrs, it is allowed nothing.
  bool needs_acl(const Inode& inode) const;

  bool allows(const Inode& inode, int mask) const;
  void require_access(const Inode& inode, int mask) const { require(allows(inode, mask), EACCES); }
  // Beyond the right to write the directory.
  void require_removable(const Inode& dir, const Inode& child) const;
  void require_linkable(const Inode& inode) const;
  // These also take set-id bits out of the request, as the kernel would for this user.
  void vet(const Inode& dir, pb::Make& request) const;
  void vet(const Inode& inode, pb::SetAttr& request) const;
  void vet(const Inode& inode, const pb::SetXattr& request) const;
  void hide_unreadable(const Inode& inode, pb::Xattrs& xattrs) const;

 private:
  bool is_member(gid_t gid) const;
  bool owns(const Inode& inode) const { return is_exempt() || inode.attr.uid() == uid_; }

  Context& job_;
  const pb::Rules& rules_;
  const Call& call_;
  uid_t uid_;
  gid_t gid_;
};

}  // namespace warren

#include "mapped_caller.h"

#include <unistd.h>

#include "warren/xattrs.h"

namespace warren {
namespace {

bool is_acl(const std::string& name) { return name == kAccessAcl || name == kDefaultAcl; }

IdKind kind_of(bool is_group) { return is_group ? IdKind::group : IdKind::user; }

// For an id that a file is to get. To squash one would give the file to somebody else, silently.
uint32_t nameable_id(const pb::Rules& rules, IdKind kind, uint32_t client) {
  const auto id = known_id(rules, kind, client);
  require(id || client == id_map(rules, kind).squash(), EPERM);
  return id.value_or(client);
}

}  // namespace

void map_request(const pb::Rules& rules, pb::Request& request) {
  if (request.has_caller()) {
    pb::Caller& caller = *request.mutable_caller();
    // The mount itself is no user's doing.
    require(!rules.deny_unknown() || request.has_attach() ||
                known_id(rules, IdKind::user, caller.uid()),
            EACCES);
    caller.set_uid(id_on_global(rules, IdKind::user, caller.uid()));
    caller.set_gid(id_on_global(rules, IdKind::group, caller.gid()));
    // The node's kernel leaves set-id bits alone for its own root.
    const bool truncates = request.set_attr().has_size() || request.open().truncate() ||
                           request.make().open().truncate();
    if (truncates && caller.uid() != 0) caller.set_unprivileged(true);
  }
  if (request.has_set_attr()) {
    pb::AttrChange& change = *request.mutable_set_attr()->mutable_change();
    if (change.has_uid()) change.set_uid(nameable_id(rules, IdKind::user, change.uid()));
    if (change.has_gid()) change.set_gid(nameable_id(rules, IdKind::group, change.gid()));
  }
  if (const pb::XattrChange& change = request.set_xattr().change();
      change.has_value() && is_acl(change.name())) {
    request.mutable_set_xattr()->mutable_change()->set_value(translate_acl(
        change.value(),
        [&](uint32_t id, bool is_group) { return nameable_id(rules, kind_of(is_group), id); }));
  }
}

void map_reply(const pb::Rules& rules, pb::Reply& reply) {
  // A name that one user has looked up is not for the node to pass on to another.
  reply.clear_lease();
  reply.clear_attr_lease();
  if (reply.has_attr()) {
    pb::Attr& attr = *reply.mutable_attr();
    attr.set_uid(id_on_node(rules, IdKind::user, attr.uid()));
    attr.set_gid(id_on_node(rules, IdKind::group, attr.gid()));
  }
  if (!reply.has_xattrs()) return;
  for (pb::Xattr& xattr : *reply.mutable_xattrs()->mutable_entries()) {
    if (!is_acl(xattr.name())) continue;
    xattr.set_value(translate_acl(xattr.value(), [&](uint32_t id, bool is_group) {
      return id_on_node(rules, kind_of(is_group), id);
    }));
  }
}

// A request that names no caller is a stranger's.
MappedCaller::MappedCaller(Context& context, const pb::Rules& rules, const Call& call)
    : job_(context),
      rules_(rules),
      call_(call),
      uid_(call.request.has_caller() ? call.request.caller().uid() : rules.uids().squash()),
      gid_(call.request.has_caller() ? call.request.caller().gid() : rules.gids().squash()) {}

// FUSE does not tell a caller's other groups. A trusted node could claim any but root's, and its
// kernel has checked the real ones.
bool MappedCaller::is_member(gid_t gid) const {
  return gid == gid_ || (rules_.trusted() && gid != 0 && uid_ != rules_.uids().squash() &&
                         uid_ != known_id(rules_, IdKind::user, 0));
}

bool MappedCaller::needs_acl(const Inode& inode) const {
  return !owns(inode) && !S_ISLNK(inode.attr.mode());
}

bool MappedCaller::allows(const Inode& inode, int mask) const {
  if (is_exempt()) return true;
  if (!call_.request.has_caller() && rules_.deny_unknown()) return false;
  if (needs_acl(inode) && !inode.xattrs) return false;
  const pb::Xattrs& xattrs = inode.xattrs ? *inode.xattrs : pb::Xattrs::default_instance();
  // A group that it may be in must not take away what all others have.
  return acl_allows(
             inode.attr, xattrs, uid_, [this](gid_t gid) { return gid == gid_; }, mask) ||
         acl_allows(
             inode.attr, xattrs, uid_, [this](gid_t gid) { return is_member(gid); }, mask);
}

void MappedCaller::require_removable(const Inode& dir, const Inode& child) const {
  require((dir.attr.mode() & S_ISVTX) == 0 || owns(dir) || owns(child), EPERM);
}

// As with Linux's protected_hardlinks.
void MappedCaller::require_linkable(const Inode& inode) const {
  require(owns(inode) || (inode.is_regular() && allows(inode, R_OK | W_OK) &&
                          without_set_id(inode.attr.mode()) == inode.attr.mode()),
          EPERM);
}

void MappedCaller::vet(const Inode& dir, pb::Make& request) const {
  if (is_exempt()) return;
  require(!S_ISBLK(request.mode()) && !S_ISCHR(request.mode()), EPERM);
  pb::Attr owner;
  owner.set_mode(request.mode());
  job_.permissions.assign_owner(dir, call_.request.caller(), owner);
  // Without root, the file would be the job's user's, whoever made it.
  require(owner.uid() == uid_, EPERM);
  if (!is_member(owner.gid())) request.set_mode(request.mode() & ~S_ISGID);
}

void MappedCaller::vet(const Inode& inode, pb::SetAttr& request) const {
  if (is_exempt()) return;
  Capabilities user{.uid = uid_, .gid = gid_};
  for (const gid_t gid : {inode.attr.gid(), request.change().gid()}) {
    if (is_member(gid)) user.groups.push_back(gid);
  }
  const pb::AttrChange allowed = Permissions(user).vet(inode, request, call_.request.caller());
  if (request.change().has_mode()) request.mutable_change()->set_mode(allowed.mode());
  const bool has_handle =
      request.through_handle() && job_.state.openers(FileId{request.file()}).writes(call_.node);
  const bool touches = request.atime_now() || request.mtime_now();
  if (request.has_size() ? !has_handle : touches && !owns(inode)) require_access(inode, W_OK);
}

void MappedCaller::vet(const Inode& inode, const pb::SetXattr& request) const {
  const std::string& name = request.change().name();
  if (name.starts_with("user.")) return require_access(inode, W_OK);
  require(is_exempt() || (owns(inode) && is_acl(name)), EPERM);
}

void MappedCaller::hide_unreadable(const Inode& inode, pb::Xattrs& xattrs) const {
  if (is_exempt()) return;
  const auto is_hidden = [&](const pb::Xattr& xattr) {
    return xattr.name().starts_with("trusted.") ||
           (xattr.name().starts_with("user.") && !allows(inode, R_OK));
  };
  auto& entries = *xattrs.mutable_entries();
  entries.erase(std::remove_if(entries.begin(), entries.end(), is_hidden), entries.end());
}

}  // namespace warren

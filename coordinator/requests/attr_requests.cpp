#include "attr_requests.h"

#include <sys/xattr.h>
#include <unistd.h>

#include "warren/xattrs.h"

namespace warren {

void AttrRequests::get(const CallPtr& call, FileId file) {
  if (!job_.facts.has_recent_attrs(call, file) || !job_.recalls.has_all_writes(call, file) ||
      !job_.reservations.knows_all_in(call, file)) {
    return;
  }
  job_.sessions.answer(call, job_.describe(call, file));
}

void AttrRequests::set(const CallPtr& call, const pb::SetAttr& request) {
  const FileId file{request.file()};
  const Inode& inode = job_.state.inode(file);
  pb::AttrChange change = job_.permissions.vet(inode, request, call->request.caller());
  if (request.has_size()) {
    require(inode.is_regular(), inode.is_directory() ? EISDIR : EINVAL);
    require(Offset{request.size()} <= job_.global.capabilities().max_file_size, EFBIG);
  }
  if (change.has_mode() && !job_.facts.has_xattrs(call, file)) return;
  const bool changes_access = change.has_mode() || change.has_uid() || change.has_gid();
  if (changes_access && !leases_.have_expired(call, file)) return;
  if (!job_.reservations.has_none_in(call, file)) return;
  if (!job_.recalls.has_all_writes(call, file) || !job_.recalls.has_told_others(call, file)) return;

  if (request.has_size()) files_.resize(call->node, file, Offset{request.size()});
  const int64_t now = raw(job_.ledger.next_stamp());
  if (request.atime_now()) change.set_atime(now);
  if (request.mtime_now() && !request.has_size()) change.set_mtime(now);
  if (change.ByteSizeLong() != 0 || !request.has_size()) {
    // Afterwards the publisher could not put them there.
    if (inode.is_directory() && change.has_mode() && (~change.mode() & (S_IWUSR | S_IXUSR)) != 0) {
      job_.commits.commit_new_files_in(file);
    }
    job_.commits.make_firm(file);
    job_.ledger.record_with([&](pb::Event& event) {
      event.mutable_attr_set()->set_file(raw(file));
      *event.mutable_attr_set()->mutable_change() = change;
    });
  }
  // By its path, a file is truncated and closed in one.
  if (request.has_size() && !request.through_handle()) job_.commits.commit(file);
  job_.sessions.answer(call, job_.describe(call, file));
}

void AttrRequests::access(const CallPtr& call, const pb::Access& request) {
  job_.permissions.require_access(job_.state.inode(FileId{request.file()}),
                                  static_cast<int>(request.mask()) & (R_OK | W_OK | X_OK));
  job_.sessions.answer(call);
}

void AttrRequests::read_link(const CallPtr& call, FileId file) {
  const Inode& inode = job_.state.inode(file);
  require(S_ISLNK(inode.attr.mode()), EINVAL);
  pb::Reply reply;
  reply.set_target(inode.target);
  job_.sessions.answer(call, std::move(reply));
}

void AttrRequests::get_xattrs(const CallPtr& call, FileId file) {
  if (!job_.facts.has_xattrs(call, file)) return;
  pb::Reply reply;
  *reply.mutable_xattrs() = *job_.state.inode(file).xattrs;
  job_.sessions.answer(call, std::move(reply));
}

void AttrRequests::set_xattr(const CallPtr& call, const pb::SetXattr& request) {
  const FileId file{request.file()};
  const pb::XattrChange& change = request.change();
  const Inode& inode = job_.state.inode(file);
  const bool is_acl = change.name() == kAccessAcl || change.name() == kDefaultAcl;
  if (change.name().starts_with("user.")) {
    job_.permissions.require_access(inode, W_OK);
  } else {
    require(job_.permissions.owns(inode), EPERM);
  }
  if (!job_.facts.has_xattrs(call, file)) return;

  // All of a file's attributes share one block on many filesystems, so they are tried together.
  pb::Made sample;
  sample.mutable_attr()->set_mode((inode.is_directory() ? S_IFDIR : S_IFREG) | S_IRWXU);
  *sample.mutable_xattrs() = *inode.xattrs;
  change_xattr(*sample.mutable_xattrs(), change, 0);
  if (change.has_value() && !job_.facts.can_store(call, sample)) return;
  const bool exists = find_xattr(*inode.xattrs, change.name()) != nullptr;
  require(!exists || (request.flags() & XATTR_CREATE) == 0, EEXIST);
  require(exists || is_acl || (change.has_value() && (request.flags() & XATTR_REPLACE) == 0),
          ENODATA);
  if (is_acl && (!leases_.have_expired(call, file) || !job_.reservations.has_none_in(call, file)))
    return;
  if (!job_.recalls.has_told_others(call, file)) return;

  job_.commits.make_firm(file);
  job_.ledger.record_with([&](pb::Event& event) {
    event.mutable_xattr_set()->set_file(raw(file));
    *event.mutable_xattr_set()->mutable_change() = change;
  });
  job_.sessions.answer(call);
}

}  // namespace warren

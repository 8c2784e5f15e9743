#include "request_check.h"

#include <unistd.h>

#include "admission.h"

namespace warren {

RequestCheck::RequestCheck(Context& context, const pb::Limits& limits, const CallPtr& call)
    : job_(context),
      limits_(limits),
      call_(call),
      fileset_(context.state, FileId{limits.root()}),
      caller_(context, limits.rules(), *call) {}

const Inode& RequestCheck::reach(FileId file) const {
  require(fileset_.contains(file), ESTALE);
  return job_.state.inode(file);
}

const Inode& RequestCheck::reach_or_hold(FileId file) const {
  return job_.state.openers(file).nodes.contains(call_->node) ? job_.state.inode(file)
                                                              : reach(file);
}

bool RequestCheck::knows_acl(FileId file) const {
  return !caller_.needs_acl(job_.state.inode(file)) || job_.facts.has_xattrs(call_, file);
}

bool RequestCheck::may_access(FileId file, int mask) const {
  const Inode& inode = reach(file);
  if ((mask & W_OK) != 0) require_writable();
  if (!knows_acl(file)) return false;
  caller_.require_access(inode, mask);
  return true;
}

// If the name is not known yet, the handler looks it up, and the call comes here again.
bool RequestCheck::may_change_name(const pb::Name& name) const {
  const FileId dir{name.dir()};
  if (!may_access(dir, W_OK | X_OK)) return false;
  if (const Inode* present = job_.state.find(job_.state.file_at(name)))
    caller_.require_removable(job_.state.inode(dir), *present);
  return true;
}

bool RequestCheck::may_open(FileId file, const pb::Open& request) const {
  const int reading = request.execute() ? X_OK : R_OK;
  return may_access(
      file, (request.read() ? reading : 0) | (request.write() || request.truncate() ? W_OK : 0));
}

bool RequestCheck::may_make(pb::Make& request) const {
  const FileId dir{request.name().dir()};
  if (!may_access(dir, X_OK)) return false;
  if (const FileId existing = job_.state.file_at(request.name()); existing != FileId{})
    return !request.has_open() || request.exclusive() || may_open(existing, request.open());
  if (!may_access(dir, W_OK | X_OK)) return false;
  caller_.vet(job_.state.inode(dir), request);
  return true;
}

bool RequestCheck::may_link(const pb::Link& request) const {
  const Inode& inode = reach(FileId{request.file()});
  if (!may_access(FileId{request.name().dir()}, W_OK | X_OK) || !knows_acl(FileId{request.file()}))
    return false;
  caller_.require_linkable(inode);
  return true;
}

bool RequestCheck::may_rename(const pb::Rename& request) const {
  if (!may_change_name(request.from()) || !may_change_name(request.to())) return false;
  const FileId file = job_.state.file_at(request.from());
  const bool changes_parent = file != FileId{} && job_.state.inode(file).is_directory() &&
                              request.from().dir() != request.to().dir();
  return !changes_parent || may_access(file, W_OK);
}

template <class Change>
bool RequestCheck::may_set(Change& request) const {
  const Inode& inode = reach_or_hold(FileId{request.file()});
  require_writable();
  if (!knows_acl(FileId{request.file()})) return false;
  caller_.vet(inode, request);
  return true;
}

// A node must not hold up or give up data that it could not have written.
bool RequestCheck::may_control() const {
  if (limits_.rules().read_only() || is_outranked(job_.state, limits_.rules()))
    fail(EPERM,
         "this node's nodemap restricts it; run that on a node that may do all that any may");
  return true;
}

bool RequestCheck::passes() const {
  pb::Request& request = call_->request;
  const auto holds = [this](uint64_t file) {
    reach_or_hold(FileId{file});
    return true;
  };
  switch (request.operation_case()) {
    case pb::Request::kLookup:
      return may_access(FileId{request.lookup().dir()}, X_OK);
    case pb::Request::kList:
      return may_access(FileId{request.list()}, R_OK);
    case pb::Request::kAccess:
      return may_access(FileId{request.access().file()},
                        static_cast<int>(request.access().mask()) & (R_OK | W_OK | X_OK));
    case pb::Request::kMake:
      return may_make(*request.mutable_make());
    case pb::Request::kLink:
      return may_link(request.link());
    case pb::Request::kRemove:
      return may_change_name(request.remove().name());
    case pb::Request::kRename:
      return may_rename(request.rename());
    case pb::Request::kOpen:
      return may_open(FileId{request.open().file()}, request.open());
    case pb::Request::kSetAttr:
      return may_set(*request.mutable_set_attr());
    case pb::Request::kSetXattr:
      return may_set(request.set_xattr());
    case pb::Request::kGetAttr:
      return holds(request.get_attr());
    case pb::Request::kReadLink:
      return holds(request.read_link());
    case pb::Request::kGetXattrs:
      return holds(request.get_xattrs());
    case pb::Request::kSync:
      return holds(request.sync().file());
    case pb::Request::kLocate: {
      const FileId file{request.locate().file()};
      return job_.state.openers(file).nodes.contains(call_->node) || may_access(file, R_OK);
    }
    case pb::Request::kAllocate: {
      const pb::Allocate& allocate = request.allocate();
      const uint64_t quota = limits_.view().quota();
      require(quota == 0 || allocate.punch() ||
                  allocate.span().end() - allocate.span().begin() <= quota,
              ENOSPC);
      return holds(allocate.span().file());
    }
    case pb::Request::kPause:
    case pb::Request::kDeclareDead:
      return may_control();
    // Their handlers take nothing but the node's own handles, requests and grants.
    case pb::Request::kAppend:
    case pb::Request::kClose:
    case pb::Request::kLock:
    case pb::Request::kCancel:
    case pb::Request::kProgress:
    // Any node must be able to report, drain and leave.
    case pb::Request::OPERATION_NOT_SET:
    case pb::Request::kRecovered:
    case pb::Request::kStatus:
    case pb::Request::kDrain:
    case pb::Request::kHurry:
    case pb::Request::kLeave:
      return true;
    default:
      fail(EOPNOTSUPP, "a node with limits may not make that request");
  }
}

}  // namespace warren

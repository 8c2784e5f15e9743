#pragma once

#include "fileset.h"
#include "mapped_caller.h"

namespace warren {

// Judges one request by its node's limits.
//
// The methods that return bool return true if the call may go on, and false if it will be retried.
// All throw to refuse it.
class RequestCheck {
 public:
  RequestCheck(Context& context, const pb::Limits& limits, const CallPtr& call);

  bool passes() const;
  bool may_make(pb::Make& request) const;

 private:
  // A file outside the fileset is stale, as one that does not exist is.
  const Inode& reach(FileId file) const;
  // A file that the node has open stays its own, wherever it is moved.
  const Inode& reach_or_hold(FileId file) const;
  void require_writable() const { require(!limits_.rules().read_only(), EROFS); }
  bool knows_acl(FileId file) const;
  bool may_access(FileId file, int mask) const;
  bool may_change_name(const pb::Name& name) const;

  bool may_open(FileId file, const pb::Open& request) const;
  bool may_link(const pb::Link& request) const;
  bool may_rename(const pb::Rename& request) const;
  template <class Change>
  bool may_set(Change& request) const;
  bool may_control() const;

  Context& job_;
  const pb::Limits& limits_;
  const CallPtr& call_;
  Fileset fileset_;
  MappedCaller caller_;
};

}  // namespace warren

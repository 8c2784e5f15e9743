#pragma once

#include "file_requests.h"
#include "name_leases.h"

namespace warren {

// Looking up, making, linking, removing, renaming and listing names.
class NameRequests {
 public:
  NameRequests(Context& context, NameLeases& leases, FileRequests& files)
      : job_(context), leases_(leases), files_(files) {}

  void lookup(const CallPtr& call, const pb::Name& name);
  void make(const CallPtr& call, const pb::Make& request);
  void link(const CallPtr& call, const pb::Link& request);
  void remove(const CallPtr& call, const pb::Remove& request);
  void rename(const CallPtr& call, const pb::Rename& request);
  void list(const CallPtr& call, FileId dir);

 private:
  const Inode& directory_of(const pb::Name& name) const;
  const Inode& directory_to_add_to(const pb::Name& name) const;
  bool is_known(const CallPtr& call, const pb::Name& name);
  bool may_reserve(const CallPtr& call, const pb::Make& request);
  void reserve(const CallPtr& call, pb::Made made);
  bool is_empty(const CallPtr& call, FileId dir);
  bool may_change(const CallPtr& call, FileId file);
  bool drop_name(const CallPtr& call, FileId file);
  void vet_rename(const pb::Rename& request, FileId file, FileId replaced) const;

  Context& job_;
  NameLeases& leases_;
  FileRequests& files_;
};

}  // namespace warren

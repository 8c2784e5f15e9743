#pragma once

#include "file_requests.h"
#include "name_leases.h"

namespace warren {

// Reading and changing attributes, extended ones included.
class AttrRequests {
 public:
  AttrRequests(Context& context, NameLeases& leases, FileRequests& files)
      : job_(context), leases_(leases), files_(files) {}

  void get(const CallPtr& call, FileId file);
  void set(const CallPtr& call, const pb::SetAttr& request);
  void access(const CallPtr& call, const pb::Access& request);
  void read_link(const CallPtr& call, FileId file);
  void get_xattrs(const CallPtr& call, FileId file);
  void set_xattr(const CallPtr& call, const pb::SetXattr& request);

 private:
  Context& job_;
  NameLeases& leases_;
  FileRequests& files_;
};

}  // namespace warren

#pragma once

#include "coordinator/sessions.h"
#include "latest.h"

namespace warren {

// The kernel follows a lookup with a question about the file's attributes. A lease on those saves
// that round trip, and is so short that whoever changes the file just waits for it to run out.
class AttrLeases {
 public:
  AttrLeases(Scheduler& scheduler, Sessions& sessions);

  // Nobody may have the file open for writing. Returns the lease's length, which may be zero.
  Duration grant(NodeId node, FileId file);
  // True if the call may change the file now. Otherwise it is retried.
  bool have_expired(const CallPtr& call, FileId file);

 private:
  Scheduler& scheduler_;
  Sessions& sessions_;
  absl::flat_hash_map<FileId, Latest> granted_;
  Instant started_;  // An earlier coordinator may have granted any until then.
  Alarm sweep_;
};

}  // namespace warren

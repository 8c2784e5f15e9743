#pragma once

#include "coordinator/sessions.h"
#include "latest.h"

namespace warren {

// Lets nodes remember for a moment which directory a name leads to, which saves a round trip for
// each component of each path. A lease is never taken back: whoever moves, removes or closes a
// directory waits for the other nodes' leases to run out.
//
// It also notes who has just found a file, because that process's open is about to follow.
class NameLeases {
 public:
  NameLeases(Scheduler& scheduler, Ledger& ledger, Sessions& sessions);

  // Returns the lease's length, which may be zero.
  Duration on_lookup(const Call& call, FileId dir, FileId file);
  // True if the call may change the directory now. Otherwise it is retried.
  bool have_expired(const CallPtr& call, FileId dir);
  // Whether a removed file must be kept for a moment. If so, its end is arranged.
  bool hold_for_opener(const Call& call, FileId file);

 private:
  void end_hold_later(FileId file);

  Scheduler& scheduler_;
  Ledger& ledger_;
  Sessions& sessions_;
  absl::flat_hash_map<FileId, Latest> latest_;
  Instant inherited_until_;  // An earlier coordinator's leases may last until then.
  Alarm sweep_;
};

}  // namespace warren

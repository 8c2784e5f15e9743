#pragma once

#include <absl/container/flat_hash_map.h>

#include "open_files.h"

namespace warren {

// Lookups of directories, answered from the coordinator's leases while those last. The kernel's own
// cache cannot do this: it starts counting a timeout whenever its caller next gets to run.
class DirectoryCache {
 public:
  DirectoryCache(Scheduler& scheduler, OpenFiles& files) : scheduler_(scheduler), files_(files) {}

  void lookup(pb::Request request, Link::Answer answer);
  // For a request that may move, remove or close a directory. The coordinator leaves it to each
  // node to honour its own changes.
  Link::Answer suspend_until(Link::Answer answer);

 private:
  struct Lease {
    pb::Reply reply;
    Instant until;
  };

  Scheduler& scheduler_;
  OpenFiles& files_;
  absl::flat_hash_map<std::pair<uint64_t, std::string>, Lease> leases_;
  size_t suspensions_ = 0;
};

}  // namespace warren

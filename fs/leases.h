#pragma once

#include <absl/container/flat_hash_map.h>

#include "open_files.h"

namespace warren {

// Answers from the coordinator's leases while those last: lookups of directories, and the
// attributes of a file that has just been looked up. The kernel's own cache cannot do this: it
// starts counting a timeout whenever its caller next gets to run.
class Leases {
 public:
  Leases(Scheduler& scheduler, Link& link, OpenFiles& files)
      : scheduler_(scheduler), link_(link), files_(files) {}

  void lookup(pb::Request request, Link::Answer answer);
  void get_attr(pb::Request request, Link::Answer answer);
  // The coordinator leaves it to each node to honour its own changes. So this gives up what the
  // request may make untrue, and the result must be called when it has been answered.
  Task suspend_for(const pb::Request& request);
  // An open's attributes may be newer than the lookup's. A create's serve the `fstat` that follows.
  void on_opened(const pb::Reply& reply);

 private:
  struct Lease {
    pb::Reply reply;
    Instant until;
    uint64_t sharings = 0;  // Of a file that has just been created.
    bool renewing = false;
  };
  using Name = std::pair<uint64_t, std::string>;

  Link::Answer keeping_leases(const pb::Name& of, Link::Answer answer);
  bool holds(const Lease& lease) const;
  // Returns false if the request cannot concern a directory.
  bool forget_directories(const pb::Request& request);

  Scheduler& scheduler_;
  Link& link_;
  OpenFiles& files_;
  absl::flat_hash_map<Name, Lease> directories_;
  absl::flat_hash_map<FileId, Lease> attrs_;
  // On their way.
  size_t changes_ = 0;
  size_t directory_changes_ = 0;
};

}  // namespace warren

#pragma once

#include <map>
#include <set>

#include "fs/stage/segment.h"
#include "warren/scheduler.h"

namespace warren {

// The copies that a node keeps of other nodes' segments, in its own stage.
class PartnerStore {
 public:
  PartnerStore(Scheduler& scheduler, Path stage)
      : scheduler_(scheduler), stage_(std::move(stage)) {}

  void store(NodeId origin, const pb::Replica& replica, Callback<void> done);
  // Valid until the next `store`.
  Bytes read(NodeId origin, const Extent& extent);

 private:
  struct Copy {
    uint64_t round = 0;  // The latest that has been heard of.
    std::set<Path> unsynced;
    std::unique_ptr<StageArchive> archive;
  };

  static void drop(const Path& dir, Copy& copy, const pb::Replica& replica);
  void write(const Path& dir, Copy& copy, const pb::Replica& replica);

  Scheduler& scheduler_;
  Path stage_;
  std::map<NodeId, Copy> copies_;
};

}  // namespace warren

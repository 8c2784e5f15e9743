#pragma once

#include "coordinator/context.h"

namespace warren {

// A preloaded write does not wait for the job clock, so its stamp may be later than that of another
// node's write that really followed it. This tells the user of overlaps that are so close.
class CloseOverlaps {
 public:
  explicit CloseOverlaps(Context& context) : job_(context) {}

  // Call before the extents are recorded.
  void check(NodeId node, const pb::Written& written, std::span<const Extent> extents);
  void on_released(FileId file);

 private:
  struct Watch {
    Duration clock_error{};
    bool reported = false;
  };

  Context& job_;
  absl::flat_hash_map<FileId, Watch> files_;
};

}  // namespace warren

#pragma once

#include <absl/container/btree_map.h>

#include "fs/stage/stage.h"

namespace warren {

// Collects what the coordinator has not been told yet. It rides on the next request, so that no
// request overtakes a write that came before it.
class Reporter {
 public:
  struct Origin {
    bool may_join = false;  // No other node can write between this write and the last.
    bool unprivileged = false;
    Duration clock_error{};  // Its stamp may be so far ahead of its return.
  };

  // `send` makes a request for no other reason than to carry the report.
  Reporter(Scheduler& scheduler, Stage& stage, Task send);

  void add(FileId file, const Extent& extent, Origin origin);
  // With no stamp, the reservation is given up.
  void note_claim(FileId file, Stamp made_at);
  void note_reopened(HandleId handle);
  void note_appended(FileId file);
  void report_sealed(const std::vector<SegmentId>& segments);
  void send_soon();
  bool is_urgent() const { return urgent_; }
  void fill(pb::Request& request);

 private:
  struct Unreported {
    std::vector<Extent> extents;
    bool unprivileged = false;
    Duration clock_error{};
  };

  Stage& stage_;
  Task send_;
  absl::btree_map<FileId, Unreported> files_;
  size_t extent_count_ = 0;
  Size bytes_;
  pb::Report rest_;
  bool urgent_ = false;
  Alarm alarm_;
};

}  // namespace warren

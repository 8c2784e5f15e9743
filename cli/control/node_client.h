#pragma once

#include <optional>

#include "warren/control.h"

namespace warren {

// A command's way to the node that serves a mount.
class NodeClient {
 public:
  // Throws unless warren is mounted there.
  explicit NodeClient(const Path& mountpoint);

  const Path& mountpoint() const { return mountpoint_; }
  ControlCall begin(const pb::ControlRequest& request) const;
  pb::ControlReply status() const;
  void hurry() const;
  // Waits for the drain, with a progress bar if stderr is a terminal. `keep_waiting` is asked now
  // and then. Returns false if it said no.
  bool drain(const std::function<bool()>& keep_waiting) const;
  ControlCall begin_finish() const;

 private:
  Path mountpoint_;
  Path socket_;
};

// Prints the job's conflicts and losses. Returns false if there are losses.
bool report_mishaps(const pb::JobStatus& status);

// A path to the directory itself, even if a mount of warren covers it.
Path uncovered(const Path& global);

}  // namespace warren

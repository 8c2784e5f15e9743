#pragma once

#include <memory>
#include <optional>
#include <string>

#include "warren/event_loop.h"
#include "warren/global_dir.h"
#include "warren/mover.h"
#include "warren/network.h"

namespace warren {

struct NodeOptions {
  std::string job;
  std::string name;
  std::string coordinator;
  Path mountpoint;  // Empty for a node that only drains.
  Path stage;       // The node's own is STAGE/USER/JOB/NAME.
  std::optional<Size> capacity;
  Size drain_rate;  // Per second. Zero is unlimited.
  bool sync_to_stage = false;
  bool wants_partner = false;
  std::string failure_group;
  std::optional<bool> stage_is_shared;  // Otherwise it is found out.
  std::optional<Stamp> deadline;
  bool allow_other = false;
  pb::View view;
  Duration connect_timeout = 30s;
};

constexpr Size kMinCapacity = 4_MiB;
// Half of what is free there.
Size default_capacity(const Path& stage);

// A running node: its logic, its stage, its mount and its control socket.
class NodeService {
 public:
  struct Parts {
    EventLoop& loop;
    Network& network;
    const GlobalDir& global;
    GlobalFiles& global_files;
    MakeMover make_mover;
  };

  // Reads the stage and begins to join the job. Throws, leaving nothing new behind, if it cannot.
  // `on_ready` is called when the mount works. `on_end` is called once, when the node has left the
  // job and removed its stage, or else with the reason why its stage is kept.
  static std::unique_ptr<NodeService> start(const Parts& parts, const NodeOptions& options,
                                            Task on_ready, Callback<void> on_end);
  virtual ~NodeService() = default;

  // Calls back when the coordinator answers.
  virtual void ask_status(std::function<void(const pb::JobStatus&)> done) = 0;
  // Lifts the job's pause and rate limits.
  virtual void hurry() = 0;
  // Drains at full speed, unmounts and leaves the job.
  virtual void terminate() = 0;
  // Leaves the job as soon as its own stage has drained.
  virtual void leave() = 0;
  // In the stage as it was found.
  virtual size_t unreadable_records() const = 0;
};

}  // namespace warren

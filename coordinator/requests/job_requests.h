#pragma once

#include "coordinator/drain/publishing.h"
#include "file_requests.h"
#include "warren/recovery.h"

namespace warren {

// Requests about the whole job, and about who takes part in it.
class JobRequests {
 public:
  JobRequests(Context& context, FileRequests& files, Drainer& drainer, Task on_departure)
      : job_(context), files_(files), drainer_(drainer), on_departure_(std::move(on_departure)) {}

  pb::JobStatus status() const;
  void pause(bool paused);
  // Calls back when all that the job has written, on any node, is on global.
  void drain(Callback<void> done);
  void on_recovered(NodeId node);
  // The node may go once its stage holds nothing that the job needs.
  void leave(const CallPtr& call);
  void release_leavers();
  bool is_leaving(NodeId node) const { return leaving_.contains(node); }
  void declare_dead(const CallPtr& call, const std::string& name);
  void on_dead(NodeId node);
  // Goes on without the node for now. Its open files stay open.
  void on_absent(NodeId node) { depart(node, pb::ABSENT); }
  Losses losses(const FindMissing& find_missing, bool abandon);

 private:
  bool is_needed(NodeId node) const;
  void give_up_open_files(NodeId node);
  void drain_known_files(Callback<void> done);
  void depart(NodeId node, pb::Presence presence);

  Context& job_;
  FileRequests& files_;
  Drainer& drainer_;
  Task on_departure_;
  std::map<NodeId, CallPtr> leaving_;
};

}  // namespace warren

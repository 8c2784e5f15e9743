#pragma once

#include "file_requests.h"
#include "publishing.h"

namespace warren {

// Requests about the whole job, and about who takes part in it.
class JobRequests {
 public:
  JobRequests(Context& context, FileRequests& files, Drainer& drainer)
      : job_(context), files_(files), drainer_(drainer) {}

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

 private:
  void depart(NodeId node, pb::Presence presence);

  Context& job_;
  FileRequests& files_;
  Drainer& drainer_;
  std::map<NodeId, CallPtr> leaving_;
};

}  // namespace warren

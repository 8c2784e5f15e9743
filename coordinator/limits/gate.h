#pragma once

#include "coordinator/requests/name_requests.h"
#include "quotas.h"

namespace warren {

// Holds nodes to their limits: a root directory, read-only, mapped ids, a quota.
//
// Every request of a node with limits passes through here, and every reply to one. Those of other
// nodes never do. The handlers behind the gate know nothing of limits, so the gate refuses any
// operation that it does not know.
class Gate {
 public:
  Gate(Context& context, NameRequests& names) : job_(context), names_(names), quotas_(context) {}

  // Once for each request. Vets its report.
  void on_request(Call& call) const;
  // Each time before the call goes to its handler, since files move while a call waits. Throws to
  // refuse it. False if the gate has answered it, or will retry it.
  bool passes(const CallPtr& call);
  void on_reply(const Call& call, pb::Reply& reply);

 private:
  const pb::Profile& profile_of(const Call& call) const {
    return job_.state.member(call.node).profile;
  }
  void attach(const CallPtr& call);
  void make_own_directory(const CallPtr& call, const pb::Name& name);

  Context& job_;
  NameRequests& names_;
  Quotas quotas_;
};

}  // namespace warren

#pragma once

#include "coordinator/drain/commits.h"
#include "coordinator/requests/facts.h"
#include "coordinator/requests/permissions.h"
#include "coordinator/requests/reservations.h"

namespace warren {

// What the handlers of requests work with.
//
// A handler answers its call, throws a Failure to refuse it, or returns without either once
// something it asked has promised to retry the call. So it records no event before its last wait.
struct Context {
  Scheduler& scheduler;
  Ledger& ledger;
  const State& state;
  Sessions& sessions;
  Global& global;
  Facts& facts;
  Recalls& recalls;
  Reservations& reservations;
  Demand& demand;
  Commits& commits;
  Permissions permissions;

  // A reply with the file's attributes.
  pb::Reply describe(const CallPtr& call, FileId file) const {
    pb::Reply reply;
    reply.set_file(raw(file));
    *reply.mutable_attr() = state.inode(file).attr;
    reply.set_alone(recalls.grant_alone(file, call->node));
    reply.set_write_through(state.openers(file).bypassing > 0);
    return reply;
  }
};

}  // namespace warren

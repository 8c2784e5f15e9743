#pragma once

#include "coordinator/sessions.h"

namespace warren {

// A node that creates numbered files reserves the next name, and then creates it without asking.
// Whether it has done so is not known until it says, so whatever could tell must wait for that.
//
// The methods that take a call return true if it may go on, and otherwise retry it later.
class Reservations {
 public:
  Reservations(Scheduler& scheduler, Ledger& ledger, Sessions& sessions);

  bool is_unreserved(const CallPtr& call, const pb::Name& name);
  // For a call that changes the directory itself. Any other file has none.
  bool has_none_in(const CallPtr& call, FileId dir);
  // For one that only looks: its own node's claims have come with it.
  bool knows_all_in(const CallPtr& call, FileId dir);
  void await_all(Callback<void> done);

  // Not where one has lately been in the way.
  bool may_reserve_in(FileId dir) const;
  void on_claim(NodeId node, const pb::Claim& claim);
  // The node's process is gone, and has reported all that it claimed.
  void on_gone(NodeId node);

 private:
  struct Awaited {
    Instant since;
    std::vector<Callback<void>> waiters;
  };

  std::vector<FileId> reserved_in(FileId dir, NodeId besides) const;
  bool have_ended(const CallPtr& call, const std::vector<FileId>& files);
  void await(const std::vector<FileId>& files, Callback<void> done);
  void wake(FileId file, const Result<void>& result);
  void check();

  Scheduler& scheduler_;
  Ledger& ledger_;
  const State& state_;
  Sessions& sessions_;
  std::map<FileId, Awaited> awaited_;
  absl::flat_hash_map<FileId, Instant> barred_until_;
  Alarm watchdog_;
};

}  // namespace warren

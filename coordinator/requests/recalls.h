#pragma once

#include <deque>

#include "attr_leases.h"

namespace warren {

// Nodes report their writes lazily, and cache what only they can change. This is how the
// coordinator gets the one and takes back the other, when another node needs it to.
//
// The methods that take a call return true if it may go on, and otherwise retry it later.
class Recalls {
 public:
  Recalls(Scheduler& scheduler, Ledger& ledger, Sessions& sessions);

  // Every write to the file that returned before the call began has been reported.
  bool has_all_writes(const CallPtr& call, FileId file);
  // No other node still believes that it is alone with the file, or has a lease on it.
  bool has_told_others(const CallPtr& call, FileId file);
  // The calling node is the only one appending, and the file's size is known.
  bool has_append_turn(const CallPtr& call, FileId file);
  // Asks all of the file's writers to report, and calls back when they have.
  void recall(FileId file, Callback<void> done);

  // Whether to tell the node that it is alone with the file. If so, it is told before that ends.
  bool grant_alone(FileId file, NodeId node);

  // For how long the node may rely on the attributes that it is about to be sent.
  Duration lease_attrs(FileId file, NodeId node);

  // Call after `node` has opened the file for writing, or before it changes the data otherwise.
  void note_writer(FileId file, NodeId node);
  // Extents from more than one node may arrive out of the order of their stamps.
  bool is_contended(FileId file) const { return contended_.contains(file); }
  // A node that has the file open for writing may be lost.
  bool has_silent_writer(FileId file) const;
  // No extent stamped up to here is still to come.
  Stamp settled(FileId file) const;

  void on_watermark(NodeId node, Stamp watermark);
  void on_told(NodeId node, FileId file);
  void on_appended(NodeId node, FileId file);
  void on_released(NodeId node, FileId file);
  // The node's process is gone, and with it all that it cached.
  void on_restart(NodeId node);

 private:
  struct Waiter {
    Callback<void> done;
    NodeId node{};  // Whose own writes are known already. None means that all must report.
    Instant since;
  };
  // Requests that arrive during a round share the next.
  struct Round {
    Stamp stamp;
    bool complete = false;  // It asks every writer.
    size_t writers = 0;
    absl::btree_set<NodeId> awaited;
    std::vector<Waiter> waiters;
    std::vector<Waiter> next;
  };
  struct Telling {
    absl::btree_set<NodeId> awaited;
    std::vector<Waiter> waiters;
  };
  struct Contention {
    Stamp since;
    Stamp settled;
  };
  struct AppendTurn {
    NodeId node{};
    std::deque<Waiter> queue;
  };

  Waiter waiter_for(const CallPtr& call, Task on_success = {});
  bool may_have_unreported(FileId file, NodeId node, const Openers::Handles& handles) const;
  void join_round(FileId file, Waiter waiter);
  void start_round(FileId file);
  void finish_round(FileId file);
  void pass_append_turn(FileId file);
  void fail_overdue();

  Scheduler& scheduler_;
  Ledger& ledger_;
  Sessions& sessions_;
  std::map<FileId, Round> rounds_;
  absl::flat_hash_map<NodeId, absl::btree_set<std::pair<Stamp, FileId>>> owed_reports_;
  std::map<FileId, absl::btree_set<NodeId>> alone_;
  std::map<FileId, Telling> tellings_;
  absl::flat_hash_map<FileId, Contention> contended_;
  std::map<FileId, AppendTurn> append_turns_;
  AttrLeases attr_leases_;
  Alarm watchdog_;
};

}  // namespace warren

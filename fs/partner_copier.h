#pragma once

#include "peers.h"

namespace warren {

// Keeps a copy of this node's undrained segments on its partner, a little behind the writer.
class PartnerCopier {
 public:
  PartnerCopier(Scheduler& scheduler, Stage& stage, Peers& peers, uint64_t incarnation);

  // With no node, there is none. The last one keeps its copy until it is released.
  void set_partner(const pb::Source& partner);
  void release(const std::string& endpoint);
  // The partner, once it durably has all that was staged before it became the partner.
  NodeId copied_to() const { return inherited_ ? NodeId{} : NodeId{partner_.node()}; }

  void on_write();
  void on_freed(SegmentId segment);
  // Calls back when the partner has all writes so far. `durably` includes a sync, and fails if
  // there is no partner.
  void await_copy(bool durably, Callback<void> done);

 private:
  // How much of the log has been copied: all earlier segments, and so much of this one.
  struct Cursor {
    SegmentId segment{};
    Size data_end;
    Size slots_size;
  };
  struct Waiter {
    Address target;
    bool durably;
    Callback<void> done;
  };

  void advance();
  void introduce();
  void copy_more();
  void send(std::vector<pb::Replica> messages, Task on_success);
  std::vector<Waiter> take_waiters(const std::function<bool(const Waiter&)>& which);
  const Segment* next_to_copy() const;
  bool is_copied(Address target) const;

  Stage& stage_;
  Peers& peers_;
  pb::Source partner_;
  uint64_t last_round_;
  std::optional<uint64_t> sending_;   // The round that is under way.
  bool introduced_ = false;           // The partner has dropped what it kept needlessly.
  std::optional<Address> inherited_;  // The end of what it has yet to catch up with.
  Cursor cursor_;
  std::vector<SegmentId> freed_;
  std::vector<Waiter> waiters_;
  Alarm alarm_;
};

}  // namespace warren

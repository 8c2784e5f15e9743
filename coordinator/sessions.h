#pragma once

#include <map>
#include <memory>

#include "coordinator/state/ledger.h"
#include "warren/channel.h"

namespace warren {

// A request that has not been answered yet. A handler that must wait for something leaves the
// call with whatever it waits for, and is run again from the top: the flags say how far it got.
struct Call {
  NodeId node{};
  pb::Request request;
  bool limited = false;  // Its node has limits, so it passes through the gate.
  bool mapped = false;   // The gate has turned its ids into global's.
  bool answered = false;
  bool recalled = false;
  bool has_append_turn = false;
  std::vector<pb::Name> examined;
  bool refreshed = false;
  bool waited = false;
  FileId found_empty{};
  int xattr_attempts = 0;
};
using CallPtr = std::shared_ptr<Call>;

// The coordinator's conversation with each node: admission, ordering and answering exactly once.
class Sessions {
 public:
  class Observer {
   public:
    virtual ~Observer() = default;
    // The profile to record for a node that greets. Throws to refuse it.
    virtual pb::Profile on_greeting(const pb::Profile& claimed) = 0;
    // Only for limited calls: before their report is taken, and before their reply is.
    virtual void on_limited_request(Call& call) = 0;
    virtual void on_limited_reply(const Call& call, pb::Reply& reply) = 0;
    // Once for each request, before anything else, even if it has been answered before.
    virtual void on_report(NodeId node, const pb::Request& request) = 0;
    virtual void on_call(const CallPtr& call) = 0;
    // A new process serves the node. What the last one was told is void.
    virtual void on_restart(NodeId node) = 0;
    // A node with a new stage has taken the name of a silent one.
    virtual void on_supplanted(NodeId node) = 0;
    // Something waits to be sent by `flush`.
    virtual void on_output() = 0;
  };
  struct Options {
    std::string job;
    std::string clock_domain;
    Offset max_file_size;
  };
  using Send = std::function<void(const std::string& route, std::string message)>;

  Sessions(Scheduler& scheduler, Ledger& ledger, Options options, Send send, Observer& observer);

  void receive(const std::string& route, Bytes message);
  // Sends the queued notices. The events behind them must be safe in the journal.
  void flush();

  void retry(const CallPtr& call);
  void answer(const CallPtr& call, pb::Reply reply = {});
  void refuse(const CallPtr& call, const Error& error);
  // Answers with nothing but success or failure.
  Callback<void> answerer(const CallPtr& call);
  void cancel(NodeId node, RequestId request);
  // What is put here reaches the node after all earlier answers, and before all later ones.
  pb::Orders& orders(NodeId node);
  void end(NodeId node);

  bool has_greeted(NodeId node) const;
  // Not counting the time for which this process stood still, as when the job is suspended.
  Duration silence(NodeId node) const;
  Error silence_error(NodeId node) const;
  std::string name_of(NodeId node) const;

 private:
  struct Session {
    Session(Sessions& owner, Instant now);
    uint64_t id = 0;  // Zero until the node has greeted this epoch.
    std::string route;
    Channel channel;
    Instant last_heard;
    std::vector<pb::Notice> outbox;
    std::map<RequestId, CallPtr> calls;
  };

  Duration stall() const;
  void pulse();
  Session& session(NodeId node);
  void greet(const std::string& route, const pb::Packet& packet);
  NodeId admit(const pb::Hello& hello);
  void announce_move(NodeId node, const std::string& endpoint);
  void accept(NodeId node, const std::string& body);
  pb::Notice& queue(NodeId node);
  void transmit(const std::string& route, uint64_t session_id, pb::Packet& packet);

  Scheduler& scheduler_;
  Ledger& ledger_;
  Options options_;
  Send send_;
  Observer& observer_;
  Instant started_;
  Instant pulsed_at_;
  Alarm pulse_;
  std::map<NodeId, Session> sessions_;
  absl::flat_hash_map<uint64_t, NodeId> by_session_id_;
  std::vector<NodeId> with_output_;
};

}  // namespace warren

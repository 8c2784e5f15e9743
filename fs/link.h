#pragma once

#include <map>

#include "job_clock.h"
#include "warren/channel.h"
#include "warren/network.h"

namespace warren {

// A node's conversation with the coordinator. Requests take effect once and in order, and wait for
// as long as the coordinator is away.
class Link {
 public:
  class Observer {
   public:
    virtual ~Observer() = default;
    // Each coordinator process says this once. Requests that are made here follow the old ones.
    virtual void on_welcome(const pb::Welcome& welcome) = 0;
    virtual void on_orders(const pb::Orders& orders) = 0;
    // The coordinator will not have this process. Nothing more is sent.
    virtual void on_refused(const Error& error) = 0;
    virtual void on_lease(Instant until) = 0;
    // Adds what goes with every request.
    virtual void complete(pb::Request& request) = 0;
  };
  struct Options {
    std::string endpoint;
    pb::Hello hello;
    uint64_t session = 0;
    std::string clock_domain;
  };
  using Answer = Callback<pb::Reply>;

  Link(Scheduler& scheduler, Network& network, JobClock& clock, Options options,
       Observer& observer);

  RequestId call(pb::Request request, Answer answer);
  void tell(pb::Request request = {}) { call(std::move(request), nullptr); }
  // As `tell`, for what can wait a moment to go with the next request.
  void mention(pb::Request request, Duration delay, Answer answer = nullptr);
  void send_soon() { flush_alarm_.ring_soon(); }
  RequestId next_request() const { return successor(last_request_); }
  // The latest stamp that came from this coordinator.
  Stamp heard() const { return heard_; }
  uint64_t epoch() const { return epoch_; }
  Duration silence() const { return scheduler_.now() - last_heard_; }
  // Why no coordinator has welcomed this node, as far as can be told.
  std::optional<Error> obstacle() const;
  void close() { closed_ = true; }

 private:
  struct Pending {
    pb::Request request;
    Answer answer;
    Instant sent;
  };

  RequestId add(pb::Request request, Answer answer);
  void greet();
  void beat();
  void transmit(pb::Packet& packet);
  void send(Pending& pending);
  void receive(Bytes message);
  void on_refusal(const pb::Refusal& refusal);
  void on_welcome(const pb::Packet& packet);
  void on_reply(const pb::Packet& packet, pb::Reply& reply);

  Scheduler& scheduler_;
  JobClock& clock_;
  Options options_;
  Observer& observer_;
  std::unique_ptr<Connection> connection_;
  Channel channel_;
  uint64_t epoch_ = 0;
  bool greeting_ = true;
  bool closed_ = false;
  std::optional<Error> last_refusal_;
  Stamp heard_;
  Instant last_heard_;
  Instant last_answered_;
  RequestId last_request_{};
  std::map<RequestId, Pending> pending_;
  Alarm flush_alarm_;
  Alarm greet_alarm_;
  Alarm beat_alarm_;
};

}  // namespace warren

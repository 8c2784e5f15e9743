#pragma once

#include "coordinator/drain/pacing.h"
#include "coordinator/drain/reclaimer.h"
#include "coordinator/limits/admission.h"
#include "coordinator/limits/gate.h"
#include "coordinator/recovery/partners.h"
#include "coordinator/requests/attr_requests.h"
#include "coordinator/requests/job_requests.h"
#include "coordinator/requests/name_requests.h"

namespace warren {

// The coordinator's protocol logic, put together. It touches the world only through the scheduler,
// the journal, global and `send`, so a simulation can stand in for them all.
class Coordinator final : private Sessions::Observer {
 public:
  struct Options {
    std::string job;
    std::string clock_domain;
    Stamp time_of_day;
    uint64_t job_nonce = 0;
    // Where the journal's local copy is, for recovery to find.
    std::string host;
    std::string state;
    Admission admission;
  };

  // Nothing may be received until `make_durable` has succeeded once: this epoch must be on record.
  Coordinator(Scheduler& scheduler, Journal& journal, Replayed replayed, Global& global,
              const Options& options, Sessions::Send send);

  void receive(const std::string& route, Bytes message) { sessions_.receive(route, message); }
  void make_durable(Callback<void> done) { ledger_.make_durable(std::move(done)); }
  void hurry() { demand_.set_hurrying(true); }
  void drain(Callback<void> done) { job_requests_.drain(std::move(done)); }
  void declare_dead(NodeId node) { job_requests_.on_dead(node); }
  void declare_absent(NodeId node) { job_requests_.on_absent(node); }
  Losses losses(const FindMissing& find_missing, bool abandon) {
    return job_requests_.losses(find_missing, abandon);
  }
  bool is_draining() const { return !drainer_.grants().is_idle(); }
  pb::JobStatus status() const { return job_requests_.status(); }
  const State& state() const { return ledger_.state(); }
  bool is_publishing() const { return !publishing_.is_idle(); }

 private:
  pb::Profile on_greeting(const pb::Profile& claimed) override {
    return admission_.vet(state(), claimed);
  }
  void on_limited_request(Call& call) override { gate_.on_request(call); }
  void on_limited_reply(const Call& call, pb::Reply& reply) override {
    gate_.on_reply(call, reply);
  }
  void on_report(NodeId node, const pb::Request& request) override;
  void on_call(const CallPtr& call) override;
  void on_restart(NodeId node) override { drainer_.on_gone(node); }
  void on_supplanted(NodeId node) override { job_requests_.on_dead(node); }
  void on_output() override { settle_.ring_soon(); }

  void on_membership_change();
  void on_job_call(const CallPtr& call);
  void settle();
  void send_output();
  Task waker();

  Alarm settle_;
  Ledger ledger_;
  Sessions sessions_;
  Facts facts_;
  Recalls recalls_;
  Reservations reservations_;
  Demand demand_;
  Commits commits_;
  Drainer drainer_;
  Publishing publishing_;
  Reclaimer reclaimer_;
  NameLeases leases_;
  Context context_;
  Partners partners_;
  Pacing pacing_;
  LockRequests lock_requests_;
  FileRequests file_requests_;
  NameRequests name_requests_;
  AttrRequests attr_requests_;
  JobRequests job_requests_;
  Admission admission_;
  Gate gate_;
  bool awaiting_journal_ = false;
};

}  // namespace warren

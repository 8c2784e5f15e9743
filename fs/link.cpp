#include "link.h"

#include <spdlog/spdlog.h>

namespace warren {
namespace {
constexpr Duration kGreetingInterval = 250ms;
}

Link::Link(Scheduler& scheduler, Network& network, JobClock& clock, Options options,
           Observer& observer)
    : scheduler_(scheduler),
      clock_(clock),
      options_(std::move(options)),
      observer_(observer),
      connection_(network.connect(options_.endpoint, [this](Bytes message) { receive(message); })),
      channel_(scheduler, [this](pb::Packet& packet) { transmit(packet); }),
      last_heard_(scheduler.now()),
      flush_alarm_(scheduler, [this] { channel_.flush(); }),
      greet_alarm_(scheduler, [this] { greet(); }),
      beat_alarm_(scheduler, [this] { beat(); }) {
  greet_alarm_.ring_soon();
}

void Link::transmit(pb::Packet& packet) {
  if (closed_) return;
  packet.set_version(kWireVersion);
  packet.set_session(options_.session);
  packet.set_epoch(epoch_);
  packet.set_stamp(raw(clock_.last_stamp()));
  connection_->send(packet.SerializeAsString());
}

void Link::greet() {
  if (!greeting_ || closed_) return;
  pb::Packet packet;
  *packet.mutable_hello() = options_.hello;
  transmit(packet);
  greet_alarm_.ring_within(kGreetingInterval);
}

// Shows that the node lives, renews its lease, and finds out about a new coordinator.
void Link::beat() {
  if (closed_) return;
  const bool asking = !pending_.empty() && pending_.rbegin()->second.request.operation_case() == 0;
  if (asking) {
    // The channel is silent once the question is acknowledged, even if its answer died.
    pb::Packet probe;
    transmit(probe);
  } else if (scheduler_.now() - last_answered_ >= kHeartbeat / 2) {
    tell();
  }
  beat_alarm_.ring_within(kHeartbeat);
}

std::optional<Error> Link::obstacle() const {
  if (!connection_->key_rejected()) return last_refusal_;
  return Error{EACCES, "the coordinator at " + options_.endpoint +
                           " does not accept the key; give --key the same file as the coordinator"};
}

RequestId Link::call(pb::Request request, Answer answer) {
  send_soon();
  return add(std::move(request), std::move(answer));
}

void Link::mention(pb::Request request, Duration delay, Answer answer) {
  flush_alarm_.ring_within(delay);
  add(std::move(request), std::move(answer));
}

RequestId Link::add(pb::Request request, Answer answer) {
  observer_.complete(request);
  const RequestId id = last_request_ = next_request();
  request.set_id(raw(id));
  Pending& pending = pending_[id] = {std::move(request), std::move(answer), {}};
  if (epoch_ != 0) send(pending);
  return id;
}

void Link::send(Pending& pending) {
  pending.request.set_oldest_unanswered(raw(pending_.begin()->first));
  pending.sent = scheduler_.now();
  channel_.queue(pending.request.SerializeAsString());
}

void Link::receive(Bytes message) {
  pb::Packet packet;
  if (closed_ || !packet.ParseFromArray(message.data(), static_cast<int>(message.size())) ||
      packet.session() != options_.session) {
    return;
  }
  // A coordinator that has lost the journal starts counting again, and refuses this node.
  const bool final_refusal = packet.has_refusal() && !packet.refusal().temporary();
  if (packet.epoch() < epoch_ && !final_refusal) {
    if (packet.has_refusal() && silence() > kHeartbeat) on_refusal(packet.refusal());
    return;
  }
  if (packet.has_refusal()) return on_refusal(packet.refusal());
  if (packet.has_welcome()) return on_welcome(packet);
  if (packet.epoch() != epoch_) return;
  last_heard_ = scheduler_.now();
  heard_ = std::max(heard_, stamp_from(packet.stamp()));
  clock_.observe(heard_);
  channel_.receive(packet);
  for (const std::string& body : packet.bodies()) {
    pb::Notice notice;
    if (closed_ || !notice.ParseFromString(body)) continue;
    notice.has_reply() ? on_reply(packet, *notice.mutable_reply())
                       : observer_.on_orders(notice.orders());
  }
}

void Link::on_refusal(const pb::Refusal& refusal) {
  if (refusal.has_error()) last_refusal_ = decode(refusal.error());
  if (!refusal.temporary()) {
    closed_ = true;
    return observer_.on_refused(decode(refusal.error()));
  }
  if (!std::exchange(greeting_, true)) greet();
}

void Link::on_welcome(const pb::Packet& packet) {
  greeting_ = false;
  if (packet.epoch() == epoch_) return;
  if (epoch_ != 0) spdlog::info("the coordinator is back");
  const pb::Welcome& welcome = packet.welcome();
  epoch_ = packet.epoch();
  options_.hello.set_job_nonce(welcome.job_nonce());
  last_heard_ = scheduler_.now();
  heard_ = stamp_from(packet.stamp());
  clock_.observe(heard_);
  clock_.distrust();
  if (welcome.clock_domain() == options_.clock_domain)
    clock_.share_clock(Duration(welcome.clock_base()));
  channel_.reset();
  for (auto& [id, pending] : pending_) {
    pending.request.clear_watermark();  // It answered the old coordinator.
    send(pending);
  }
  flush_alarm_.ring_soon();
  beat_alarm_.ring_within(kHeartbeat);
  observer_.on_welcome(welcome);
}

void Link::on_reply(const pb::Packet& packet, pb::Reply& reply) {
  auto entry = pending_.extract(RequestId{reply.id()});
  if (entry.empty()) return;
  const Pending& pending = entry.mapped();
  options_.hello.set_journal_position(
      std::max(options_.hello.journal_position(), reply.journal_position()));
  clock_.on_round_trip(pending.sent, stamp_from(packet.sent_at()), scheduler_.now());
  last_answered_ = std::max(last_answered_, pending.sent);
  observer_.on_lease(pending.sent + kWriteLease);
  if (!pending.answer) return;
  reply.has_error() ? pending.answer(decode(reply.error())) : pending.answer(std::move(reply));
}

}  // namespace warren

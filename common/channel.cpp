#include "warren/channel.h"

namespace warren {
namespace {

constexpr Duration kAckDelay = 100ms;
constexpr Duration kFirstResend = 400ms;
constexpr Duration kSlowestResend = 2s;
// Bounds what piles up in the socket of a peer that is only slow.
constexpr size_t kResendBurst = 256;
// A larger body has a packet to itself.
constexpr Size kFullPacket = 64_KiB;

}  // namespace

Channel::Channel(Scheduler& scheduler, Transmit transmit)
    : scheduler_(scheduler),
      transmit_(std::move(transmit)),
      patience_(kFirstResend),
      resend_alarm_(scheduler, [this] { resend(); }),
      ack_alarm_(scheduler, [this] {
        if (owes_ack_) this->transmit(0, 0);
      }) {}

void Channel::flush() {
  if (in_flight_ == unacknowledged_.size()) return;
  if (in_flight_ == 0) resend_at_ = scheduler_.now() + patience_;
  transmit(std::exchange(in_flight_, unacknowledged_.size()), unacknowledged_.size());
  resend_alarm_.ring_within(patience_);
}

void Channel::receive(pb::Packet& packet) {
  if (packet.ack() > acknowledged_) {
    patience_ = kFirstResend;
    resend_at_ = scheduler_.now() + patience_;
  }
  for (; acknowledged_ < packet.ack() && in_flight_ > 0; ++acknowledged_, --in_flight_) {
    unacknowledged_.pop_front();
  }
  auto& bodies = *packet.mutable_bodies();
  if (bodies.empty()) return;
  owes_ack_ = true;
  ack_alarm_.ring_within(kAckDelay);
  // After a gap this wraps round, and so none of them counts.
  const uint64_t known = received_ + 1 - packet.sequence();
  bodies.DeleteSubrange(0, static_cast<int>(std::min<uint64_t>(known, bodies.size())));
  received_ += bodies.size();
}

void Channel::reset() {
  unacknowledged_.clear();
  acknowledged_ = received_ = in_flight_ = 0;
  owes_ack_ = false;
  patience_ = kFirstResend;
}

void Channel::transmit(size_t first, size_t end) {
  owes_ack_ = false;
  do {
    pb::Packet packet;
    packet.set_sequence(acknowledged_ + first + 1);
    packet.set_ack(received_);
    for (Size bytes; first < end; ++first) {
      bytes += size_of(unacknowledged_[first]);
      if (bytes > kFullPacket && !packet.bodies().empty()) break;
      packet.add_bodies(unacknowledged_[first]);
    }
    transmit_(packet);
  } while (first < end);
}

void Channel::resend() {
  if (in_flight_ == 0) return;
  if (scheduler_.now() >= resend_at_) {
    transmit(0, std::min(in_flight_, kResendBurst));
    patience_ = std::min(patience_ * 2, kSlowestResend);
    resend_at_ = scheduler_.now() + patience_;
  }
  resend_alarm_.ring_within(resend_at_ - scheduler_.now());
}

}  // namespace warren

#include "warren/channel.h"

namespace warren {
namespace {

constexpr Duration kAckDelay = 100ms;
constexpr Duration kFirstResend = 400ms;
constexpr Duration kSlowestResend = 2s;
// Bounds what piles up in the socket of a peer that is only slow.
constexpr size_t kResendBurst = 256;

}  // namespace

Channel::Channel(Scheduler& scheduler, Transmit transmit)
    : scheduler_(scheduler),
      transmit_(std::move(transmit)),
      patience_(kFirstResend),
      resend_alarm_(scheduler, [this] { resend(); }),
      ack_alarm_(scheduler, [this] {
        if (owes_ack_) this->transmit(0, nullptr);
      }) {}

void Channel::send(std::string body) {
  if (unacknowledged_.empty()) resend_at_ = scheduler_.now() + patience_;
  unacknowledged_.push_back(std::move(body));
  transmit(acknowledged_ + unacknowledged_.size(), &unacknowledged_.back());
  resend_alarm_.ring_within(patience_);
}

bool Channel::receive(const pb::Packet& packet) {
  if (packet.ack() > acknowledged_) {
    patience_ = kFirstResend;
    resend_at_ = scheduler_.now() + patience_;
  }
  for (; acknowledged_ < packet.ack() && !unacknowledged_.empty(); ++acknowledged_) {
    unacknowledged_.pop_front();
  }
  if (!packet.has_body()) return false;
  owes_ack_ = true;
  ack_alarm_.ring_within(kAckDelay);
  if (packet.sequence() != received_ + 1) return false;
  ++received_;
  return true;
}

void Channel::reset() {
  unacknowledged_.clear();
  acknowledged_ = received_ = 0;
  owes_ack_ = false;
  patience_ = kFirstResend;
}

void Channel::transmit(uint64_t sequence, const std::string* body) {
  pb::Packet packet;
  packet.set_sequence(sequence);
  packet.set_ack(received_);
  if (body != nullptr) packet.set_body(*body);
  owes_ack_ = false;
  transmit_(packet);
}

void Channel::resend() {
  if (unacknowledged_.empty()) return;
  if (scheduler_.now() >= resend_at_) {
    for (size_t i = 0; i < std::min(unacknowledged_.size(), kResendBurst); ++i) {
      transmit(acknowledged_ + i + 1, &unacknowledged_[i]);
    }
    patience_ = std::min(patience_ * 2, kSlowestResend);
    resend_at_ = scheduler_.now() + patience_;
  }
  resend_alarm_.ring_within(resend_at_ - scheduler_.now());
}

}  // namespace warren

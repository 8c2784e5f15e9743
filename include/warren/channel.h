#pragma once

#include <deque>
#include <string>

#include "warren/protocol.h"
#include "warren/scheduler.h"

namespace warren {

// One end of an ordered, exactly-once stream between one node process and one coordinator
// process, over a network that may lose, repeat or delay packets (ZeroMQ does, on reconnecting).
class Channel {
 public:
  // Sends a packet, after filling in the fields that are not the channel's.
  using Transmit = std::function<void(pb::Packet&)>;

  Channel(Scheduler& scheduler, Transmit transmit);

  void send(std::string body);
  // True if the packet's body is the next of the stream, and so is to be handled.
  bool receive(const pb::Packet& packet);
  // Starts again with a new process at the other end.
  void reset();

 private:
  void transmit(uint64_t sequence, const std::string* body);
  void resend();

  Scheduler& scheduler_;
  Transmit transmit_;
  std::deque<std::string> unacknowledged_;
  uint64_t acknowledged_ = 0;
  uint64_t received_ = 0;
  bool owes_ack_ = false;
  Instant resend_at_;
  Duration patience_;
  Alarm resend_alarm_;
  Alarm ack_alarm_;
};

}  // namespace warren

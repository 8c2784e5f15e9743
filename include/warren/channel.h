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

  void queue(std::string body) { unacknowledged_.push_back(std::move(body)); }
  // Sends what is queued. Bodies share packets, since each packet is encrypted and sent by itself.
  void flush();
  // Leaves only those of the packet's bodies that are the next of the stream.
  void receive(pb::Packet& packet);
  // Starts again with a new process at the other end.
  void reset();

 private:
  // The unacknowledged bodies [first, end), or with none, only an acknowledgement.
  void transmit(size_t first, size_t end);
  void resend();

  Scheduler& scheduler_;
  Transmit transmit_;
  std::deque<std::string> unacknowledged_;
  size_t in_flight_ = 0;  // The first so many of those.
  uint64_t acknowledged_ = 0;
  uint64_t received_ = 0;
  bool owes_ack_ = false;
  Instant resend_at_;
  Duration patience_;
  Alarm resend_alarm_;
  Alarm ack_alarm_;
};

}  // namespace warren

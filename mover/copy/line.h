#pragma once

#include "copy.pb.h"
#include "warren/channel.h"
#include "warren/message_parts.h"

namespace warren::copying {

// How often a worker asks for a sign of life, which renews its lease.
constexpr Duration kPingInterval = 500ms;

// Its session is the sender's rank. Empty if the bytes are not a packet of this version.
pb::Packet parse_packet(Bytes bytes);
// Tells a worker that the leader has no more to do with it.
std::string refusal_packet();

// One end of the stream of messages between a leader and a worker. Messages may be of any size.
class Line {
 public:
  Line(Scheduler& scheduler, unsigned own_rank, std::function<void(std::string packet)> transmit);

  void send(const msg::Message& message);
  // The messages that the packet completes.
  std::vector<msg::Message> receive(pb::Packet packet);
  // Stops repeating what the other end has not acknowledged.
  void hang_up() { channel_.reset(); }

 private:
  Channel channel_;
  MessageParts parts_;
};

}  // namespace warren::copying

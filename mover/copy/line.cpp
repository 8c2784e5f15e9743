#include "line.h"

namespace warren::copying {
namespace {

constexpr Size kLargestPart = 1_MiB;

}  // namespace

pb::Packet parse_packet(Bytes bytes) {
  pb::Packet packet;
  const bool parsed = packet.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()));
  if (!parsed || packet.version() != kWireVersion) packet.Clear();
  return packet;
}

std::string refusal_packet() {
  pb::Packet packet;
  packet.set_version(kWireVersion);
  packet.mutable_refusal();
  return packet.SerializeAsString();
}

Line::Line(Scheduler& scheduler, unsigned own_rank, std::function<void(std::string)> transmit)
    : channel_(scheduler, [own_rank, transmit = std::move(transmit)](pb::Packet& packet) {
        packet.set_version(kWireVersion);
        packet.set_session(own_rank);
        transmit(packet.SerializeAsString());
      }) {}

void Line::send(const msg::Message& message) {
  MessageParts::split(message.SerializeAsString(), kLargestPart,
                      [this](std::string part) { channel_.queue(std::move(part)); });
  channel_.flush();
}

std::vector<msg::Message> Line::receive(pb::Packet packet) {
  std::vector<msg::Message> messages;
  channel_.receive(packet);
  for (const std::string& part : packet.bodies()) {
    const auto whole = parts_.add(part);
    if (whole && !messages.emplace_back().ParseFromString(*whole)) messages.pop_back();
  }
  return messages;
}

}  // namespace warren::copying

#include "line.h"

namespace warren::copying {
namespace {

// A body is a piece of a message, and then one of these.
constexpr char kMore = '+';
constexpr char kLast = '.';
constexpr size_t kPieceBytes = (1_MiB).bytes;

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
  const std::string bytes = message.SerializeAsString();
  for (size_t at = 0; at < bytes.size(); at += kPieceBytes) {
    channel_.queue(bytes.substr(at, kPieceBytes) +
                   (at + kPieceBytes < bytes.size() ? kMore : kLast));
  }
  channel_.flush();
}

std::vector<msg::Message> Line::receive(pb::Packet packet) {
  std::vector<msg::Message> messages;
  channel_.receive(packet);
  for (const std::string& piece : packet.bodies()) {
    if (piece.empty()) continue;
    partial_.append(piece, 0, piece.size() - 1);
    if (piece.back() == kMore) continue;
    if (!messages.emplace_back().ParseFromString(std::exchange(partial_, {}))) messages.pop_back();
  }
  return messages;
}

}  // namespace warren::copying

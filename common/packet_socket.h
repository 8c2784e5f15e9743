#pragma once

#include <deque>

#include "warren/event_loop.h"

namespace warren {

// Messages of any size over a connected SOCK_SEQPACKET socket. Sending never blocks.
class PacketSocket {
 public:
  // `on_end` is called if the other end goes, or sends more than `largest` at once. Either callback
  // may destroy the socket.
  PacketSocket(EventLoop& loop, Fd socket, Size largest, std::function<void(Bytes)> on_message,
               Task on_end);
  PacketSocket(const PacketSocket&) = delete;
  PacketSocket& operator=(const PacketSocket&) = delete;
  ~PacketSocket();

  // The message is dropped if very many are waiting already.
  void send(Bytes message);

 private:
  void flush();
  void receive();

  EventLoop& loop_;
  Fd socket_;
  Size largest_;
  std::function<void(Bytes)> on_message_;
  Task on_end_;
  std::deque<std::string> unsent_;
  std::vector<char> packet_;
  std::string received_;
  std::shared_ptr<bool> alive_ = std::make_shared<bool>();
};

}  // namespace warren

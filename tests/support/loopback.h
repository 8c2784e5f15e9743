// TCP on the loopback interface, for ports that a test owns.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace warren::testing {

class LoopbackSocket {
 public:
  LoopbackSocket();
  LoopbackSocket(const LoopbackSocket&) = delete;
  LoopbackSocket& operator=(const LoopbackSocket&) = delete;
  ~LoopbackSocket();

  // Picks a free port. Until listen(), a server may still bind it by number, but the kernel
  // gives it to nobody else, even while that server restarts.
  [[nodiscard]] uint16_t reserve_port() const;
  void listen() const;
  // A connection waits to be accepted.
  [[nodiscard]] bool has_caller() const;

  [[nodiscard]] bool connect(uint16_t port) const;
  void send(std::string_view bytes) const;
  // Returns fewer than `size` bytes if the peer hangs up.
  [[nodiscard]] std::string receive(size_t size) const;

 private:
  int fd_;
};

}  // namespace warren::testing

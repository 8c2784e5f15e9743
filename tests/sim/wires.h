#pragma once

#include "warren/network.h"
#include "world.h"

namespace warren::sim {

// The network between all hosts. It loses, repeats, delays and reorders messages.
class Wires {
 public:
  explicit Wires(World& world) : world_(world) {}

  std::unique_ptr<Network> attach(Process& process);

 private:
  class Socket;
  class Adapter;

  void send(const Socket& from, const std::string& to, std::string message);
  void deliver(const Host& origin, const std::string& from, const std::string& to,
               const std::shared_ptr<std::string>& message);

  World& world_;
  std::map<std::string, Socket*> sockets_;
  std::map<std::pair<std::string, std::string>, Duration> last_arrival_;
  uint64_t connections_ = 0;
};

}  // namespace warren::sim

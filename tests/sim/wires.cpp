#include "wires.h"

#include "warren/lookup.h"

namespace warren::sim {

// Either end. A connection's own address is the route that its listener sees.
class Wires::Socket final : public Listener, public Connection {
 public:
  Socket(Wires& wires, Process& owner, std::string own, std::string peer, Listener::Handler handle)
      : process(owner),
        address(std::move(own)),
        handler(std::move(handle)),
        wires_(wires),
        peer_(std::move(peer)) {
    wires_.sockets_[address] = this;
  }
  Socket(const Socket&) = delete;
  Socket& operator=(const Socket&) = delete;
  ~Socket() override {
    if (Socket** bound = lookup(wires_.sockets_, address); bound != nullptr && *bound == this) {
      wires_.sockets_.erase(address);
    }
  }

  void send(const std::string& route, std::string message) override {
    wires_.send(*this, route, std::move(message));
  }
  void send(std::string message) override { send(peer_, std::move(message)); }
  std::string endpoint() const override { return address; }
  bool key_rejected() override { return false; }

  Process& process;
  const std::string address;
  const Listener::Handler handler;

 private:
  Wires& wires_;
  std::string peer_;
};

class Wires::Adapter final : public Network {
 public:
  Adapter(Wires& wires, Process& process) : wires_(wires), process_(process) {}

  std::unique_ptr<Listener> listen(const std::string& endpoint,
                                   Listener::Handler handler) override {
    return std::make_unique<Socket>(wires_, process_, endpoint, "", std::move(handler));
  }

  std::unique_ptr<Connection> connect(const std::string& endpoint,
                                      Connection::Handler handler) override {
    return std::make_unique<Socket>(
        wires_, process_, std::to_string(++wires_.connections_), endpoint,
        [handler = std::move(handler)](const std::string&, Bytes message) { handler(message); });
  }

 private:
  Wires& wires_;
  Process& process_;
};

std::unique_ptr<Network> Wires::attach(Process& process) {
  return std::make_unique<Adapter>(*this, process);
}

void Wires::send(const Socket& from, const std::string& to, std::string message) {
  const Plan& plan = world_.plan;
  const auto happens = [&](uint64_t chance) {
    return chance > 0 && !world_.calm && world_.random.percent(chance);
  };
  if (!from.process.is_alive() || happens(plan.lost_percent)) return;
  const auto arrive = [this, &origin = from.process.host(), route = from.address, to,
                       shared = std::make_shared<std::string>(std::move(message))] {
    deliver(origin, route, to, shared);
  };
  if (happens(plan.repeated_percent)) world_.after(world_.random.spread(10us, 3s), arrive);
  if (happens(plan.late_percent)) return world_.after(world_.random.spread(1ms, 1s), arrive);
  Duration& last = last_arrival_[{from.address, to}];
  last = std::max(last, world_.now() + world_.random.spread(5us, plan.network_latency));
  world_.after(last - world_.now(), arrive);
}

void Wires::deliver(const Host& origin, const std::string& from, const std::string& to,
                    const std::shared_ptr<std::string>& message) {
  Socket* const* socket = lookup(sockets_, to);
  if (socket == nullptr || !(*socket)->process.is_alive()) return;
  const Process& process = (*socket)->process;
  const Host& host = process.host();
  if (&origin != &host && world_.now() < std::max(origin.cut_off_until, host.cut_off_until)) return;
  if (world_.now() >= process.paused_until()) return (*socket)->handler(from, *message);
  world_.after(
      0s, [=, this, &origin] { deliver(origin, from, to, message); }, &process);
}

}  // namespace warren::sim

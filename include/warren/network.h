#pragma once

#include <functional>
#include <memory>
#include <string>

#include "warren/units.h"

namespace warren {

// Messages are delivered whole or not at all. Sending never blocks, and promises nothing.

class Listener {
 public:
  // `route` stands for the connection that the message came on.
  using Handler = std::function<void(const std::string& route, Bytes message)>;

  virtual ~Listener() = default;
  virtual void send(const std::string& route, std::string message) = 0;
  // With the real port, if any free one was asked for.
  virtual std::string endpoint() const = 0;
  // For the handler: the IP address that its message came from. Empty if it is not known.
  virtual std::string sender() const { return {}; }
};

class Connection {
 public:
  using Handler = std::function<void(Bytes message)>;

  virtual ~Connection() = default;
  virtual void send(std::string message) = 0;
  // Something answers at the endpoint, but does not accept the job's key.
  virtual bool key_rejected() = 0;
};

// Authenticated, encrypted messaging between the holders of a job's key.
class Network {
 public:
  virtual ~Network() = default;
  virtual std::unique_ptr<Listener> listen(const std::string& endpoint,
                                           Listener::Handler handler) = 0;
  // Connects in the background, and again whenever the connection breaks.
  virtual std::unique_ptr<Connection> connect(const std::string& endpoint,
                                              Connection::Handler handler) = 0;
};

class EventLoop;
struct JobKey;

// ZeroMQ with CURVE. Listeners and connections must go before it does.
std::unique_ptr<Network> make_curve_network(EventLoop& loop, const JobKey& key);

// This host's IP address on the route to `remote_endpoint`.
std::string address_facing(const std::string& remote_endpoint);
// "tcp://ADDRESS:*", with that address.
std::string endpoint_facing(const std::string& remote_endpoint);

}  // namespace warren

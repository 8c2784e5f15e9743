#include <fmt/format.h>
#include <net/if.h>
#include <netdb.h>
#include <sys/socket.h>

#include <array>
#include <zmq_addon.hpp>

#include "warren/event_loop.h"
#include "warren/host_address.h"
#include "warren/job_key.h"
#include "warren/network.h"
#include "warren/protocol.h"
#include "warren/text.h"

namespace warren {
namespace {

using Frames = std::vector<zmq::message_t>;

struct HostAndPort {
  std::string host;
  std::string port;
};

HostAndPort split_endpoint(const std::string& endpoint) {
  constexpr std::string_view kScheme = "tcp://";
  const size_t colon = endpoint.rfind(':');
  if (endpoint.starts_with(kScheme) && colon > kScheme.size()) {
    HostAndPort parts{endpoint.substr(kScheme.size(), colon - kScheme.size()),
                      endpoint.substr(colon + 1)};
    if (parts.host.starts_with('[')) parts.host = parts.host.substr(1, parts.host.size() - 2);
    const bool numeric = !parts.port.empty() && parts.port.size() <= 5 &&
                         parts.port.find_first_not_of("0123456789") == std::string::npos;
    if (parts.port == "*" || (numeric && std::stoi(parts.port) <= 65535)) return parts;
  }
  fail(EINVAL, quote(endpoint) + " is not an endpoint; write it as tcp://HOST:PORT");
}

using AddressList = std::unique_ptr<addrinfo, decltype(&freeaddrinfo)>;

// Prefers IPv4, so that both ends of a connection pick the same address for one name.
AddressList resolve(const std::string& host) {
  addrinfo* found = nullptr;
  int status = 0;
  for (const int family : {AF_INET, AF_INET6}) {
    const addrinfo hints{.ai_family = family, .ai_socktype = SOCK_DGRAM};
    status = ::getaddrinfo(as_others_see(host).c_str(), "1", &hints, &found);
    if (status == 0) return {found, freeaddrinfo};
  }
  fail(EHOSTUNREACH, fmt::format("cannot find the host {}: {}; check its spelling", quote(host),
                                 gai_strerror(status)));
}

std::string numeric_endpoint(const sockaddr* address, socklen_t length, const std::string& port) {
  std::array<char, NI_MAXHOST> host{};
  ::getnameinfo(address, length, host.data(), host.size(), nullptr, 0, NI_NUMERICHOST);
  return address->sa_family == AF_INET6 ? fmt::format("tcp://[{}]:{}", host.data(), port)
                                        : fmt::format("tcp://{}:{}", host.data(), port);
}

// ZeroMQ binds to addresses and interfaces, but not to host names.
std::string numeric_endpoint(const std::string& endpoint) {
  const auto [host, port] = split_endpoint(endpoint);
  if (host == "*" || ::if_nametoindex(host.c_str()) != 0) return endpoint;
  const AddressList address = resolve(host);
  return numeric_endpoint(address->ai_addr, address->ai_addrlen, port);
}

// A ZeroMQ socket that an event loop reads.
class PolledSocket {
 public:
  PolledSocket(EventLoop& loop, zmq::context_t& context, zmq::socket_type type,
               std::function<void(Frames&)> handler)
      : loop_(loop), socket_(context, type), handler_(std::move(handler)) {
    socket_.set(zmq::sockopt::linger, 0);
    loop_.watch(socket_.get(zmq::sockopt::fd), [this] { receive(); });
  }
  PolledSocket(const PolledSocket&) = delete;
  PolledSocket& operator=(const PolledSocket&) = delete;
  ~PolledSocket() { loop_.unwatch(socket_.get(zmq::sockopt::fd)); }

  zmq::socket_t* operator->() { return &socket_; }

  void send(zmq::message_t frame, zmq::send_flags flags = zmq::send_flags::none) {
    socket_.send(frame, flags | zmq::send_flags::dontwait);
    // The descriptor only signals edges, and sending may have swallowed one.
    receive_soon();
  }

 private:
  void receive_soon() {
    if (std::exchange(*scheduled_, true)) return;
    loop_.soon([this, alive = std::weak_ptr(scheduled_)] {
      if (alive.expired()) return;
      *scheduled_ = false;
      receive();
    });
  }

  void receive() {
    constexpr int kFairShare = 128;
    for (int i = 0; i < kFairShare; ++i) {
      if ((socket_.get(zmq::sockopt::events) & ZMQ_POLLIN) == 0) return;
      Frames frames;
      if (zmq::recv_multipart(socket_, std::back_inserter(frames), zmq::recv_flags::dontwait)) {
        handler_(frames);
      }
    }
    receive_soon();
  }

  EventLoop& loop_;
  zmq::socket_t socket_;
  std::function<void(Frames&)> handler_;
  std::shared_ptr<bool> scheduled_ = std::make_shared<bool>(false);
};

zmq::message_t to_frame(std::string message) {
  if (Size{message.size()} < 16_KiB) return zmq::message_t(message);
  auto* owned = new std::string(std::move(message));
  const auto release = [](void*, void* text) { delete static_cast<std::string*>(text); };
  return {owned->data(), owned->size(), release, owned};
}

void configure(PolledSocket& socket, const std::string& endpoint, Size max_message) {
  socket->set(zmq::sockopt::ipv6, endpoint.find('[') != std::string::npos);
  socket->set(zmq::sockopt::maxmsgsize, static_cast<int64_t>(max_message.bytes));
  socket->set(zmq::sockopt::sndhwm, 16384);
  // A connection that a partition or a reboot left half open must break, to be made anew.
  socket->set(zmq::sockopt::tcp_keepalive, 1);
  socket->set(zmq::sockopt::tcp_keepalive_idle, 10);
  socket->set(zmq::sockopt::tcp_keepalive_intvl, 2);
  socket->set(zmq::sockopt::tcp_maxrt, 10'000);
}

class CurveListener final : public Listener {
 public:
  CurveListener(EventLoop& loop, zmq::context_t& context, const JobKey& key,
                const std::string& endpoint, Handler handler)
      : socket_(loop, context, zmq::socket_type::router,
                [this, handler = std::move(handler)](Frames& frames) {
                  if (frames.size() != 2) return;
                  handling_ = &frames[1];
                  handler(frames[0].to_string(), frames[1].to_string_view());
                  handling_ = nullptr;
                }) {
    const std::string address = numeric_endpoint(endpoint);
    configure(socket_, address, kMaxRequestSize);
    socket_->set(zmq::sockopt::backlog, 4096);
    socket_->set(zmq::sockopt::zap_domain, "warren");
    socket_->set(zmq::sockopt::curve_server, true);
    socket_->set(zmq::sockopt::curve_secretkey, key.secret_key);
    if (zmq_bind(socket_->handle(), address.c_str()) != 0) {
      const Error error = system_error(zmq_errno(), "cannot listen on " + quote(endpoint));
      fail(error.errnum,
           error.message + (error.errnum == EADDRINUSE ? "; choose another port"
                                                       : "; choose an address of this host"));
    }
    endpoint_ = socket_->get(zmq::sockopt::last_endpoint);
  }

  void send(const std::string& route, std::string message) override {
    socket_.send(zmq::message_t(route), zmq::send_flags::sndmore);
    socket_.send(to_frame(std::move(message)));
  }
  std::string endpoint() const override { return endpoint_; }
  // ZeroMQ takes it from the socket, and no property of that name from the peer replaces it.
  std::string sender() const override {
    const char* address = handling_ ? zmq_msg_gets(handling_->handle(), "Peer-Address") : nullptr;
    return address != nullptr ? address : "";
  }

 private:
  const zmq::message_t* handling_ = nullptr;
  PolledSocket socket_;
  std::string endpoint_;
};

class CurveConnection final : public Connection {
 public:
  CurveConnection(EventLoop& loop, zmq::context_t& context, const JobKey& key,
                  const std::string& endpoint, Handler handler)
      : socket_(loop, context, zmq::socket_type::dealer,
                [handler = std::move(handler)](Frames& frames) {
                  handler(frames[0].to_string_view());
                }),
        monitor_(loop, context, zmq::socket_type::pair,
                 [this](Frames& frames) { on_event(*frames[0].data<uint16_t>()); }) {
    const std::string address = numeric_endpoint(endpoint);
    configure(socket_, address, kMaxNoticeSize);
    socket_->set(zmq::sockopt::reconnect_ivl, 20);
    socket_->set(zmq::sockopt::reconnect_ivl_max, 500);
    socket_->set(zmq::sockopt::connect_timeout, 3000);
    socket_->set(zmq::sockopt::curve_serverkey, key.public_key);
    socket_->set(zmq::sockopt::curve_publickey, key.public_key);
    socket_->set(zmq::sockopt::curve_secretkey, key.secret_key);
    const std::string events = fmt::format("inproc://events-{}", random_number());
    zmq_socket_monitor(socket_->handle(), events.c_str(),
                       ZMQ_EVENT_HANDSHAKE_SUCCEEDED | ZMQ_EVENT_HANDSHAKE_FAILED_NO_DETAIL |
                           ZMQ_EVENT_HANDSHAKE_FAILED_PROTOCOL | ZMQ_EVENT_HANDSHAKE_FAILED_AUTH);
    monitor_->connect(events);
    std::ignore = monitor_->get(zmq::sockopt::events);  // Arms the descriptor.
    if (zmq_connect(socket_->handle(), address.c_str()) != 0) {
      throw Failure(system_error(zmq_errno(), "cannot connect to " + quote(endpoint)));
    }
  }
  CurveConnection(const CurveConnection&) = delete;
  CurveConnection& operator=(const CurveConnection&) = delete;
  // An event with no reader would block ZeroMQ's thread for good.
  ~CurveConnection() override { zmq_socket_monitor(socket_->handle(), nullptr, 0); }

  void send(std::string message) override { socket_.send(to_frame(std::move(message))); }
  // A server that cannot open the first message just hangs up, as a dying one does once.
  bool key_rejected() override { return failed_handshakes_ >= 3; }

 private:
  void on_event(uint16_t event) {
    failed_handshakes_ = event == ZMQ_EVENT_HANDSHAKE_SUCCEEDED ? 0 : failed_handshakes_ + 1;
  }

  PolledSocket socket_;
  PolledSocket monitor_;
  int failed_handshakes_ = 0;
};

class CurveNetwork final : public Network {
 public:
  CurveNetwork(EventLoop& loop, JobKey key)
      : loop_(loop),
        key_(std::move(key)),
        context_(1, 65535),
        doorkeeper_(loop, context_, zmq::socket_type::rep,
                    [this](Frames& request) { authenticate(request); }) {
    // Without this handler, CURVE admits anyone who knows the server's public key.
    doorkeeper_->bind("inproc://zeromq.zap.01");
    std::ignore = doorkeeper_->get(zmq::sockopt::events);  // Arms the descriptor.
  }

  std::unique_ptr<Listener> listen(const std::string& endpoint,
                                   Listener::Handler handler) override {
    return std::make_unique<CurveListener>(loop_, context_, key_, endpoint, std::move(handler));
  }
  std::unique_ptr<Connection> connect(const std::string& endpoint,
                                      Connection::Handler handler) override {
    return std::make_unique<CurveConnection>(loop_, context_, key_, endpoint, std::move(handler));
  }

 private:
  // ZAP (ZeroMQ RFC 27): version, id, domain, address, identity, mechanism, client key.
  void authenticate(Frames& request) {
    std::array<char, 41> client{};
    if (request.size() == 7 && request[5].to_string_view() == "CURVE" && request[6].size() == 32) {
      zmq_z85_encode(client.data(), request[6].data<uint8_t>(), request[6].size());
    }
    const std::string status = client.data() == key_.public_key ? "200" : "400";
    for (const std::string& frame : {{"1.0"}, request.at(1).to_string(), status, {}, {}}) {
      doorkeeper_.send(zmq::message_t(frame), zmq::send_flags::sndmore);
    }
    doorkeeper_.send({});
  }

  EventLoop& loop_;
  JobKey key_;
  zmq::context_t context_;
  PolledSocket doorkeeper_;
};

}  // namespace

std::unique_ptr<Network> make_curve_network(EventLoop& loop, const JobKey& key) {
  return std::make_unique<CurveNetwork>(loop, key);
}

std::string address_facing(const std::string& remote_endpoint) {
  return split_endpoint(endpoint_facing(remote_endpoint)).host;
}

std::string endpoint_facing(const std::string& remote_endpoint) {
  const AddressList remote = resolve(split_endpoint(remote_endpoint).host);
  // Connecting a datagram socket picks the route and sends nothing.
  const Fd probe(check(::socket(remote->ai_family, SOCK_DGRAM | SOCK_CLOEXEC, 0), "socket"));
  check(::connect(probe.get(), remote->ai_addr, remote->ai_addrlen),
        "cannot reach " + quote(remote_endpoint));
  sockaddr_storage local{};
  socklen_t length = sizeof local;
  auto* address = reinterpret_cast<sockaddr*>(&local);
  check(::getsockname(probe.get(), address, &length), "getsockname");
  return numeric_endpoint(address, length, "*");
}

}  // namespace warren

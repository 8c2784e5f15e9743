#include "warren/shortcut.h"

#include <absl/strings/str_split.h>
#include <fmt/format.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "packet_socket.h"
#include "warren/checksum.h"
#include "warren/descriptors.h"
#include "warren/job_key.h"
#include "warren/protocol.h"

namespace warren {
namespace {

// ZeroMQ's own routes start with a zero byte.
constexpr std::string_view kRoute = "shortcut";

struct Membership {
  JobKey key;
  std::string id;
};

// Empty if that fails. The name is abstract, so it goes with its process and stays in its network
// namespace.
Fd attach(const Membership& job, const std::string& endpoint, decltype(::connect)* how) {
  Fd socket(::socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  sockaddr_un address{.sun_family = AF_UNIX};
  fmt::format_to_n(&address.sun_path[1], sizeof address.sun_path - 1, "warren-{:x}{}",
                   checksum(job.key.public_key + job.id), endpoint.substr(endpoint.rfind(':')));
  return how(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0
             ? std::move(socket)
             : Fd();
}

bool is_own_users(const Fd& socket) { return peer_user(socket) == ::geteuid(); }

// It takes one node, as a host has one. Further nodes there behave as those on other hosts do.
class ShortcutListener final : public Listener {
 public:
  ShortcutListener(EventLoop& loop, Network& network, const Membership& job,
                   const std::string& endpoint, const Handler& handler)
      : loop_(loop),
        job_(job),
        handler_(handler),
        far_(network.listen(endpoint, handler)),
        door_(attach(job, far_->endpoint(), ::bind)) {
    if (door_ && ::listen(door_.get(), SOMAXCONN) == 0)
      loop_.watch(door_.get(), [this] { accept(); });
  }
  ShortcutListener(const ShortcutListener&) = delete;
  ShortcutListener& operator=(const ShortcutListener&) = delete;
  ~ShortcutListener() override { loop_.unwatch(door_.get()); }

  void send(const std::string& route, std::string message) override {
    if (route != kRoute) return far_->send(route, std::move(message));
    if (address_) near_->send(message);
  }
  std::string endpoint() const override { return far_->endpoint(); }
  std::string sender() const override { return handling_ ? *address_ : far_->sender(); }

 private:
  void accept() {
    Fd socket(::accept4(door_.get(), nullptr, nullptr, SOCK_CLOEXEC));
    if (!socket || near_ || !is_own_users(socket)) return;
    near_.emplace(
        loop_, std::move(socket), kMaxRequestSize,
        [this](Bytes message) { address_ ? handle(message) : admit(message); }, [this] { drop(); });
  }

  // The first message is the key, and the endpoint that the node would otherwise connect to.
  void admit(Bytes message) {
    const std::pair<std::string, std::string> words =
        absl::StrSplit(std::string(as_text(message)), ' ');
    if (words.first != job_.key.secret_key) return drop();
    const auto address = attempt([&] { return address_facing(words.second); });
    if (!address) return drop();
    address_ = *address;
    near_->send({});
  }

  void handle(Bytes message) {
    handling_ = true;
    handler_(std::string(kRoute), message);
    handling_ = false;
  }

  void drop() {
    address_.reset();
    near_.reset();
  }

  EventLoop& loop_;
  const Membership& job_;
  Handler handler_;
  std::unique_ptr<Listener> far_;
  Fd door_;
  std::optional<PacketSocket> near_;
  std::optional<std::string> address_;  // That the admitted node would come from.
  bool handling_ = false;
};

class ShortcutConnection final : public Connection {
 public:
  ShortcutConnection(EventLoop& loop, Network& network, const Membership& job, std::string endpoint,
                     const Handler& handler)
      : loop_(loop),
        job_(job),
        endpoint_(std::move(endpoint)),
        handler_(handler),
        far_(network.connect(endpoint_, handler)) {}

  void send(std::string message) override {
    if (!admitted_) {
      if (!near_ && loop_.now() >= next_try_) knock();
      return far_->send(std::move(message));
    }
    near_->send(message);
    loop_.stay_awake();
  }
  bool key_rejected() override { return far_->key_rejected(); }

 private:
  void knock() {
    next_try_ = loop_.now() + 200ms;
    Fd socket = attach(job_, endpoint_, ::connect);
    if (!socket || !is_own_users(socket)) return;
    const auto on_message = [this](Bytes message) {
      if (std::exchange(admitted_, true)) handler_(message);
    };
    near_.emplace(loop_, std::move(socket), kMaxNoticeSize, on_message, [this] {
      // Changing ways in the middle of a job can put messages out of order, which costs a resend.
      if (!std::exchange(admitted_, false)) next_try_ = Instant::max();
      near_.reset();
    });
    near_->send(job_.key.secret_key + ' ' + endpoint_);
  }

  EventLoop& loop_;
  const Membership& job_;
  std::string endpoint_;
  Handler handler_;
  std::unique_ptr<Connection> far_;
  std::optional<PacketSocket> near_;
  bool admitted_ = false;
  Instant next_try_;
};

class ShortcutNetwork final : public Network {
 public:
  ShortcutNetwork(std::unique_ptr<Network> network, EventLoop& loop, Membership job,
                  std::string endpoint)
      : network_(std::move(network)),
        loop_(loop),
        job_(std::move(job)),
        endpoint_(std::move(endpoint)) {}

  std::unique_ptr<Listener> listen(const std::string& endpoint,
                                   Listener::Handler handler) override {
    if (endpoint != endpoint_) return network_->listen(endpoint, std::move(handler));
    return std::make_unique<ShortcutListener>(loop_, *network_, job_, endpoint, handler);
  }

  std::unique_ptr<Connection> connect(const std::string& endpoint,
                                      Connection::Handler handler) override {
    if (endpoint != endpoint_) return network_->connect(endpoint, std::move(handler));
    return std::make_unique<ShortcutConnection>(loop_, *network_, job_, endpoint, handler);
  }

 private:
  std::unique_ptr<Network> network_;
  EventLoop& loop_;
  Membership job_;
  std::string endpoint_;
};

}  // namespace

std::unique_ptr<Network> with_shortcut(std::unique_ptr<Network> network, EventLoop& loop,
                                       const JobKey& key, const std::string& job,
                                       const std::string& endpoint) {
  return std::make_unique<ShortcutNetwork>(std::move(network), loop, Membership{key, job},
                                           endpoint);
}

}  // namespace warren

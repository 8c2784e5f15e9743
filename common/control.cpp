#include "warren/control.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "warren/descriptors.h"
#include "warren/protocol.h"
#include "warren/text.h"

namespace warren {
namespace {

constexpr size_t kLargestRequest = 4096;

// A socket's address holds only 107 bytes, so it goes through the directory's descriptor.
Fd attach(const Path& path, decltype(::connect)* how, std::string_view context) {
  Fd socket(check(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0), "socket"));
  const Fd dir(check(::open(path.parent_path().c_str(), O_PATH | O_CLOEXEC), context));
  sockaddr_un address{.sun_family = AF_UNIX};
  (dir.path() / path.filename()).native().copy(address.sun_path, sizeof address.sun_path - 1);
  check(how(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address), context);
  return socket;
}

void send_and_end(const Fd& socket, const std::string& message) {
  // A client that does not read must not hold the node up.
  const timeval patience{.tv_sec = 1};
  ::setsockopt(socket.get(), SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
  ::send(socket.get(), message.data(), message.size(), MSG_NOSIGNAL);
  ::shutdown(socket.get(), SHUT_WR);
}

}  // namespace

ControlServer::ControlServer(EventLoop& loop, const Path& path, Handler handler)
    : loop_(loop), handler_(std::move(handler)) {
  ::unlink(path.c_str());
  socket_ = attach(path, ::bind, "cannot create " + quote(path.native()));
  check(::chmod(path.c_str(), S_IRUSR | S_IWUSR), "chmod");
  check(::listen(socket_.get(), SOMAXCONN), "listen");
  loop_.watch(socket_.get(), [this] { accept(); });
}

ControlServer::~ControlServer() { loop_.unwatch(socket_.get()); }

void ControlServer::accept() {
  const auto client =
      std::make_shared<Fd>(::accept4(socket_.get(), nullptr, nullptr, SOCK_CLOEXEC));
  if (!*client) return;
  loop_.watch(client->get(), [this, client, received = std::string()]() mutable {
    std::array<char, kLargestRequest> block{};
    const ssize_t count = ::recv(client->get(), block.data(), block.size(), MSG_DONTWAIT);
    if (count > 0) received.append(block.data(), count);
    if (count > 0 && received.size() <= kLargestRequest) return;
    loop_.unwatch(client->get());
    const Respond respond = [client](const pb::ControlReply& reply) {
      send_and_end(*client, reply.SerializeAsString());
    };
    pb::ControlRequest request;
    if (count == 0 && request.ParseFromString(received) && request.version() == kWireVersion) {
      request.set_peer_uid(peer_user(*client).value_or(static_cast<uid_t>(-1)));
      return handler_(request, respond);
    }
    pb::ControlReply refusal;
    *refusal.mutable_error() =
        encode(Error{EPROTO, "the node runs another version of warren; use that one"});
    respond(refusal);
  });
}

ControlCall::ControlCall(const Path& socket, pb::ControlRequest request)
    : socket_(attach(socket, ::connect, "cannot reach the mount's node")) {
  request.set_version(kWireVersion);
  send_and_end(socket_, request.SerializeAsString());
}

bool ControlCall::wait_for(Duration timeout) const {
  pollfd wanted{.fd = socket_.get(), .events = POLLIN};
  const timespec limit = to_timespec(std::max<Duration>(timeout, 0s).count());
  return ::ppoll(&wanted, 1, &limit, nullptr) > 0;
}

pb::ControlReply ControlCall::reply() const {
  pb::ControlReply reply;
  std::string received;
  std::array<char, 65536> block{};
  for (ssize_t count = 0; (count = ::recv(socket_.get(), block.data(), block.size(), 0)) > 0;) {
    received.append(block.data(), count);
  }
  if (received.empty() || !reply.ParseFromString(received)) {
    fail(ECONNRESET, "the node ended before it answered; run its `warren mount` again to resume");
  }
  if (reply.has_error()) throw Failure(decode(reply.error()));
  return reply;
}

}  // namespace warren

#include "support/loopback.h"

#include <netinet/in.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "support/files.h"
#include "support/wait.h"

namespace warren::testing {
namespace {

sockaddr_in loopback_address(uint16_t port) {
  return {.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
}

}  // namespace

LoopbackSocket::LoopbackSocket()
    : fd_(checked(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), "socket")) {
  const timeval limit = {.tv_sec = patience().count()};
  checked(setsockopt(fd_, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit), "SO_RCVTIMEO");
}

LoopbackSocket::~LoopbackSocket() { close(fd_); }

uint16_t LoopbackSocket::reserve_port() const {
  const int on = 1;
  checked(setsockopt(fd_, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on), "SO_REUSEADDR");
  sockaddr_in address = loopback_address(0);
  socklen_t size = sizeof address;
  checked(bind(fd_, reinterpret_cast<sockaddr*>(&address), size), "bind");
  checked(getsockname(fd_, reinterpret_cast<sockaddr*>(&address), &size), "getsockname");
  return ntohs(address.sin_port);
}

void LoopbackSocket::listen() const { checked(::listen(fd_, 1), "listen"); }

bool LoopbackSocket::has_caller() const {
  pollfd waiting = {.fd = fd_, .events = POLLIN};
  return checked(poll(&waiting, 1, 0), "poll") > 0;
}

bool LoopbackSocket::connect(uint16_t port) const {
  const sockaddr_in address = loopback_address(port);
  return ::connect(fd_, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0;
}

void LoopbackSocket::send(std::string_view bytes) const {
  checked(::send(fd_, bytes.data(), bytes.size(), MSG_NOSIGNAL), "send");
}

std::string LoopbackSocket::receive(size_t size) const {
  std::string bytes(size, '\0');
  bytes.resize(checked(recv(fd_, bytes.data(), size, MSG_WAITALL), "receive"));
  return bytes;
}

}  // namespace warren::testing

#include "packet_socket.h"

#include <sys/socket.h>

namespace warren {
namespace {

// Each packet ends in one of these.
constexpr char kMore = 1;
constexpr char kLast = 0;
constexpr size_t kLargestPart = (32_KiB).bytes;
constexpr size_t kMostUnsent = 16384;

}  // namespace

PacketSocket::PacketSocket(EventLoop& loop, Fd socket, Size largest,
                           std::function<void(Bytes)> on_message, Task on_end)
    : loop_(loop),
      socket_(std::move(socket)),
      largest_(largest),
      on_message_(std::move(on_message)),
      on_end_(std::move(on_end)),
      packet_(kLargestPart + 1) {
  loop_.watch(socket_.get(), [this] { receive(); });
}

PacketSocket::~PacketSocket() { loop_.unwatch(socket_.get()); }

void PacketSocket::send(Bytes message) {
  if (unsent_.size() > kMostUnsent) return;
  const bool is_flushing = !unsent_.empty();
  do {
    const Bytes part = message.first(std::min(message.size(), kLargestPart));
    message = message.subspan(part.size());
    unsent_.emplace_back(as_text(part)) += message.empty() ? kLast : kMore;
  } while (!message.empty());
  if (!is_flushing) flush();
}

void PacketSocket::flush() {
  for (; !unsent_.empty(); unsent_.pop_front()) {
    const std::string& packet = unsent_.front();
    if (::send(socket_.get(), packet.data(), packet.size(), MSG_DONTWAIT | MSG_NOSIGNAL) >= 0)
      continue;
    return loop_.after(200us, [this, alive = std::weak_ptr(alive_)] {
      if (!alive.expired()) flush();
    });
  }
}

void PacketSocket::receive() {
  const ssize_t length = ::recv(socket_.get(), packet_.data(), packet_.size(), MSG_DONTWAIT);
  if (length < 0 && errno == EAGAIN) return;
  if (length <= 0 || size_of(received_) > largest_) return Task(on_end_)();
  received_.append(packet_.data(), length - 1);
  if (packet_[length - 1] != kLast) return;
  const auto handle = on_message_;
  handle(std::exchange(received_, {}));
}

}  // namespace warren

#pragma once

#include <optional>
#include <string>
#include <utility>

#include "warren/posix.h"

namespace warren {

// Messages of any size over a stream whose packets have a limit. A packet is a part of a message,
// and then a byte that says whether more follow.
class MessageParts {
 public:
  // Calls `send` with each packet, which is at most one byte longer than `largest`.
  template <class Send>
  static void split(Bytes message, Size largest, const Send& send) {
    do {
      const Bytes part = message.first(std::min<size_t>(message.size(), largest.bytes));
      message = message.subspan(part.size());
      send(std::string(part.begin(), part.end()) + (message.empty() ? kLast : kMore));
    } while (!message.empty());
  }

  // Returns the message that the packet completes, if any.
  std::optional<std::string> add(Bytes packet) {
    if (packet.empty()) return std::nullopt;
    partial_.append(packet.data(), packet.size() - 1);
    return packet.back() == kLast ? std::optional(std::exchange(partial_, {})) : std::nullopt;
  }
  // How much of an unfinished message has come.
  Size waiting() const { return {partial_.size()}; }

 private:
  static constexpr char kMore = 1;
  static constexpr char kLast = 0;

  std::string partial_;
};

}  // namespace warren

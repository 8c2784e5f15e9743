#pragma once

#include <functional>

#include "warren/event_loop.h"
#include "wire.pb.h"

namespace warren {

// A node's control socket lies in its stage, which only its user can enter. A connection carries
// one request and its reply, each ended by the end of its stream.

class ControlServer {
 public:
  using Respond = std::function<void(const pb::ControlReply&)>;
  using Handler = std::function<void(const pb::ControlRequest&, Respond)>;

  ControlServer(EventLoop& loop, const Path& path, Handler handler);
  ControlServer(const ControlServer&) = delete;
  ControlServer& operator=(const ControlServer&) = delete;
  ~ControlServer();

 private:
  void accept();

  EventLoop& loop_;
  Handler handler_;
  Fd socket_;
};

class ControlCall {
 public:
  // Throws if no node is listening.
  ControlCall(const Path& socket, pb::ControlRequest request);

  int fd() const { return socket_.get(); }
  // True if `reply` would not block.
  bool wait_for(Duration timeout) const;
  // Throws the node's error, or ECONNRESET if the node died.
  pb::ControlReply reply() const;

 private:
  Fd socket_;
};

}  // namespace warren

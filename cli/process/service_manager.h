#pragma once

#include <optional>

#include "warren/event_loop.h"
#include "wire.pb.h"

namespace warren {

// What a daemon tells systemd. The watchdog is fed from the event loop, which is what must not
// hang; a hung global is no reason to restart.
class ServiceManager {
 public:
  using OnStatus = std::function<void(const pb::JobStatus&)>;
  // Need not call back if the coordinator does not answer.
  using AskStatus = std::function<void(const OnStatus&)>;

  // True if systemd has started this process, and listens.
  static bool is_present();

  explicit ServiceManager(EventLoop& loop);

  // Shows the job's status from now on. `stopping`, and each sign of progress after it, put off the
  // stop's timeout until `patience` later.
  void ready(AskStatus ask, Duration patience);
  void stopping();
  static void failed(const Error& error);

 private:
  void feed_watchdog(Duration interval);
  void put_off_timeout() const;
  void tick();
  void on_status(const pb::JobStatus& job);

  EventLoop& loop_;
  AskStatus ask_;
  Duration patience_{};
  std::optional<Instant> asked_at_;
  Instant answered_at_;
  bool stopping_ = false;
  int nodes_ = 0;
  uint64_t drained_bytes_ = 0;
  uint64_t pending_steps_ = 0;
};

}  // namespace warren

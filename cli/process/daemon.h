#pragma once

#include "service_manager.h"
#include "warren/event_loop.h"

namespace warren {

// What `coordinator` and `mount` have in common: an event loop, signals, and perhaps a supervisor.
//
// `warren run` supervises through a socket. The daemon writes "ready ...", and "failed ..." if it
// comes to that. It ends when the socket closes, and takes SIGTERM only as a call to hurry, because
// a scheduler sends that to the application at the same moment.
class Daemon {
 public:
  explicit Daemon(int supervisor);

  EventLoop& loop() { return loop_; }
  bool is_supervised() const { return static_cast<bool>(supervisor_); }
  void on_stop(Task hurry, Task stop);
  // For SIGRTMIN, by which `warren service stop` says that the job is ending on all hosts.
  void on_job_end(Task end) { end_job_ = std::move(end); }
  // For an exit after the supervisor's own, which would have cleaned up.
  void on_orphaned_exit(Task clean_up) { clean_up_ = std::move(clean_up); }
  // For a wait before the loop runs. Throws if it is told to stop.
  void give_up_if_signalled();
  void announce_ready(const std::string& detail) const;
  // The same for systemd, if that has started this process.
  void announce_ready(ServiceManager::AskStatus ask, Duration stop_patience);
  // Ends the process without unwinding: a thread may be stuck in a call to global.
  [[noreturn]] void exit(const Result<void>& result) const;

 private:
  void tell_supervisor(const std::string& line) const;

  EventLoop loop_;
  Fd supervisor_;
  pid_t parent_;
  std::optional<ServiceManager> manager_;
  Task clean_up_;
  Task end_job_;
  Task hurry_;
  Task stop_;
  bool signalled_ = false;
};

}  // namespace warren

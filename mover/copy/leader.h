#pragma once

#include "dispatcher.h"
#include "worker.h"

namespace warren::copying {

// Runs a copy: the dispatcher, this process's own worker, the resume log and the reporting.
class Leader {
 public:
  using Send = std::function<void(WorkerId, const msg::Task&)>;

  // `send` reaches the other workers, if there are any.
  Leader(EventLoop& loop, const Plan& plan, Send send = {});

  void join(const msg::Join& join) { dispatcher_.join(join); }
  void on_written(WorkerId worker, const msg::Written& written);
  void on_done(WorkerId worker, msg::Outcome& outcome);
  void on_lost(WorkerId worker);
  void warn(const std::string& message) const;

  // Runs the loop until the copy is over.
  CopySummary run();

 private:
  void dispatch();
  void show_progress();
  void report(const std::string& problem);

  EventLoop& loop_;
  const Plan& plan_;
  Send send_;
  ResumeLog log_;
  Dispatcher dispatcher_;
  Worker worker_;
  Alarm dispatch_;
  Alarm progress_;
  size_t problems_ = 0;
};

}  // namespace warren::copying

#pragma once

#include <array>
#include <map>

#include "schedule.h"
#include "shares.h"

namespace warren::copying {

// The one queue of a copy: which worker has which task. A task has one worker until that worker
// finishes it or is lost. It takes events and returns assignments, and does no I/O.
class Dispatcher {
 public:
  struct Assignment {
    WorkerId worker;
    std::shared_ptr<const msg::Task> task;
  };

  Dispatcher(const Plan& plan, Receipts receipts);

  void join(const msg::Join& join);
  // These ignore a task that the worker does not have.
  void on_written(WorkerId worker, uint64_t task);
  void on_done(WorkerId worker, msg::Outcome& outcome, Instant now);
  // The worker can no longer write. What it had goes to others.
  void on_lost(WorkerId worker, Instant now);

  // Call this after any events.
  std::vector<Assignment> assign(Instant now);
  // Everything is done and durable.
  bool finished() const { return flushing_ && tasks_out_ == 0; }

  const CopySummary& summary() const { return summary_; }
  const Schedule& schedule() const { return schedule_; }

 private:
  struct Held {
    Work work;
    bool takes_room = true;
  };
  struct Worker {
    msg::Capacity capacity;
    size_t index;  // In the summary.
    std::map<uint64_t, Held> held;
    std::array<size_t, 2> running{};  // By lane.
    size_t copying = 0;               // Tasks that move data.
    Instant busy_since;
  };

  Shares& shares(Lane lane) { return shares_.at(raw(lane)); }
  std::optional<Work> next_for(WorkerId id, const Worker& worker, Lane lane);
  Assignment give(WorkerId id, Worker& worker, Work work, Instant now);
  Work take_back(Worker& worker, uint64_t task, Instant now);
  void count(const Worker& worker, const msg::Outcome& outcome);

  CopySummary summary_;
  Schedule schedule_;
  std::map<WorkerId, Worker> workers_;
  std::array<Shares, 2> shares_;
  size_t room_for_chunks_ = 0;
  uint64_t last_task_ = 0;
  size_t tasks_out_ = 0;
  bool flushing_ = false;
};

}  // namespace warren::copying

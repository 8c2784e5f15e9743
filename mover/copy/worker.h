#pragma once

#include "chunk_copier.h"
#include "file_tasks.h"

namespace warren::copying {

// Carries out tasks: chunks on the I/O engine, and calls that only come in blocking form on
// threads. Small files wait under hidden names for one sync that they all share.
class Worker {
 public:
  struct Reports {
    std::function<void(const msg::Written&)> written;
    std::function<void(msg::Outcome&)> done;
  };

  // It must be idle when it is destroyed.
  Worker(EventLoop& loop, const Plan& plan, Instant lease_end, Reports reports);

  msg::Join introduce(unsigned rank) const;
  void start(std::shared_ptr<const msg::Task> task);
  Lease& lease() { return context_.lease; }
  bool is_idle() const { return running_ == 0; }

 private:
  struct Job {
    std::shared_ptr<const msg::Task> task;
    msg::Outcome outcome;
    Drafts drafts;
  };
  using JobPtr = std::shared_ptr<Job>;

  void on_thread(const JobPtr& job, std::function<void(Site&)> work, Task then);
  void on_performed(const JobPtr& job);
  void consider_sync();
  void publish_drafts(const JobPtr& job, const Result<void>& synced);
  void finish(const JobPtr& job);

  EventLoop& loop_;
  Context context_;
  Reports reports_;
  msg::Capacity capacity_;
  Throttle throttle_;
  ChunkCopier chunks_;
  size_t running_ = 0;
  size_t writing_ = 0;  // COPY tasks that will add to the next sync.
  std::vector<JobPtr> unsynced_;
  size_t unsynced_files_ = 0;
  Instant sync_due_;
  bool syncing_ = false;
  Alarm sync_alarm_;
  WorkerPool threads_;
};

}  // namespace warren::copying

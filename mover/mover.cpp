#include "warren/mover.h"

#include <deque>

namespace warren {
namespace {

// What may be gathered and not yet written. It bounds both memory and the device's queue.
constexpr Size kWindow = 24_MiB;

class GrantMover final : public Mover {
 public:
  GrantMover(Scheduler& scheduler, Fragments& fragments, GlobalFiles& global)
      : scheduler_(scheduler),
        fragments_(fragments),
        global_(global),
        pump_(scheduler, [this] { pump(); }) {}

  void accept(const pb::Grant& grant, Callback<pb::Identity> done) override {
    auto extents = attempt([&] { return decode(grant.extents()); });
    if (!extents) return done(extents.error());
    queue_.push_back(std::make_shared<Job>(Job{grant, std::move(*extents), std::move(done)}));
    pump_.ring_soon();
  }

  void renew_lease(Instant until) override {
    lease_until_ = std::max(lease_until_, until);
    if (!queue_.empty()) pump_.ring_soon();
  }

  void quiesce(Task done) override {
    queue_.clear();
    ++generation_;
    on_quiet_ = std::move(done);
    pump_.ring_soon();
  }

 private:
  struct Job {
    pb::Grant grant;
    std::vector<Extent> extents;
    Callback<pb::Identity> done;
    uint64_t generation = 0;
  };
  using JobPtr = std::shared_ptr<Job>;

  void pump() {
    if (running_ == 0 && on_quiet_) std::exchange(on_quiet_, nullptr)();
    while (!queue_.empty() && held_ < kWindow && scheduler_.now() < lease_until_) {
      const JobPtr job = std::move(queue_.front());
      queue_.pop_front();
      start(job);
    }
  }

  void start(const JobPtr& job) {
    Size bytes;
    for (const Extent& extent : job->extents)
      bytes += extent.is_hole() ? Size{} : extent.range.length();
    held_ += bytes;
    ++running_;
    job->generation = generation_;
    const Task release = [this, bytes] {
      held_ -= bytes;
      pump_.ring_soon();
    };
    fragments_.gather(job->extents, job->grant.sources(), [=, this](Result<Slices> data) {
      if (!data) {
        release();
        return finish(job, data.error());
      }
      GlobalFiles::Write write{job->grant.backing(), {},           job->extents,
                               std::move(*data),     lease_until_, job->grant.uncached()};
      if (job->grant.has_truncate()) write.truncate = Offset{job->grant.truncate()};
      global_.write(std::move(write), release,
                    [=, this](Result<pb::Identity> result) { finish(job, std::move(result)); });
    });
  }

  void finish(const JobPtr& job, Result<pb::Identity> result) {
    --running_;
    pump_.ring_soon();
    if (job->generation != generation_) return;
    const bool lease_ran_out = !result && result.error().errnum == EAGAIN;
    lease_ran_out ? queue_.push_front(job) : job->done(std::move(result));
  }

  Scheduler& scheduler_;
  Fragments& fragments_;
  GlobalFiles& global_;
  Alarm pump_;
  std::deque<JobPtr> queue_;
  Size held_;
  size_t running_ = 0;
  uint64_t generation_ = 0;
  Instant lease_until_;
  Task on_quiet_;
};

}  // namespace

std::unique_ptr<Mover> make_mover(Scheduler& scheduler, Fragments& fragments, GlobalFiles& global) {
  return std::make_unique<GrantMover>(scheduler, fragments, global);
}

}  // namespace warren

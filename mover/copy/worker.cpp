#include "worker.h"

#include <set>

#include "directory_tasks.h"

namespace warren::copying {
namespace {

// A sync costs about the same for one file as for thousands, but files are not safe until then.
constexpr Duration kLongestWaitForSync = 250ms;
constexpr size_t kFewestPerSync = 500;
// For a sync that waits only because the next task is on its way.
constexpr Duration kLull = 2ms;
// Tasks beyond the threads, which cover the trip to the leader.
constexpr unsigned kTasksInReserve = 4;

// Calls that mostly wait run many at once.
msg::Capacity capacity_for(bool local) {
  msg::Capacity capacity;
  capacity.set_tasks((local ? std::clamp(2 * std::thread::hardware_concurrency(), 4U, 16U) : 64) +
                     kTasksInReserve);
  capacity.set_files_per_task(local ? 64 : 4);
  capacity.set_chunks(12);
  return capacity;
}

void perform(Site& site, Drafts& drafts) {
  switch (site.task().kind()) {
    case msg::Task::LIST:
      return list_directory(site);
    case msg::Task::EXAMINE:
      return examine_names(site);
    case msg::Task::COPY:
      return copy_entries(site, drafts);
    case msg::Task::CREATE:
      return create_large_draft(site);
    case msg::Task::COMPARE:
      return compare_span(site);
    case msg::Task::PUBLISH:
      return seal_large_draft(site, drafts);
    case msg::Task::REMOVE:
      return remove_names(site);
    case msg::Task::SWEEP:
      return sweep_directory(site);
    case msg::Task::EMPTY:
      return empty_directory(site);
    case msg::Task::RMDIR:
      return remove_directory(site);
    case msg::Task::FINISH:
      return finish_directory(site);
    case msg::Task::FLUSH:
      if (site.options().dry_run) return;
      std::ignore = attempt([&] { site.volume(); });  // Perhaps only a lost worker had met it.
      return site.context().volumes.sync_all();
    default:
      fail(EPROTO, "the leader is another version of warren");
  }
}

Size bytes_to_copy(const msg::Task& task) {
  Size bytes;
  for (const msg::Entry& entry : task.entries()) {
    if (task.kind() == msg::Task::COPY && entry.need() == msg::Entry::COPYING)
      bytes += {entry.size()};
  }
  return bytes;
}

}  // namespace

Worker::Worker(EventLoop& loop, const Plan& plan, Instant lease_end, Reports reports)
    : loop_(loop),
      context_(plan, lease_end),
      reports_(std::move(reports)),
      capacity_(capacity_for(context_.is_local)),
      throttle_(loop, plan.options.dry_run ? Size{} : plan.options.rate),
      chunks_(loop, context_, throttle_),
      sync_alarm_(loop, [this] { consider_sync(); }),
      threads_(capacity_.tasks() - kTasksInReserve) {}

msg::Join Worker::introduce(unsigned rank) const {
  msg::Join join;
  join.set_rank(rank);
  join.set_host(host_name());
  join.set_plan(context_.plan.fingerprint);
  *join.mutable_capacity() = capacity_;
  return join;
}

void Worker::start(std::shared_ptr<const msg::Task> task) {
  const auto job = std::make_shared<Job>(Job{std::move(task)});
  job->outcome.set_task(job->task->id());
  ++running_;
  if (job->task->kind() == msg::Task::CHUNK) {
    const auto site = std::make_shared<Site>(context_, *job->task, job->outcome);
    return chunks_.copy(*site, [this, job, site] { finish(job); });
  }
  if (job->task->kind() == msg::Task::COPY) ++writing_;
  throttle_.admit(bytes_to_copy(*job->task), [this, job] {
    on_thread(
        job, [job](Site& site) { perform(site, job->drafts); }, [this, job] { on_performed(job); });
  });
}

void Worker::on_thread(const JobPtr& job, std::function<void(Site&)> work, Task then) {
  threads_.submit([this, job, work = std::move(work), then = std::move(then)] {
    const msg::Task& task = *job->task;
    {
      Site site(context_, task, job->outcome);
      const bool has_one_file = task.kind() != msg::Task::COPY && !task.entries().empty();
      site.guard(has_one_file ? task.entries(0).name() : "", [&] { work(site); });
    }
    loop_.post(then);
  });
}

void Worker::on_performed(const JobPtr& job) {
  if (job->task->kind() == msg::Task::COPY && --writing_ == 0) sync_alarm_.ring_within(kLull);
  if (job->drafts.empty()) return finish(job);
  msg::Written written;
  written.set_task(job->task->id());
  written.mutable_receipts()->Add(job->drafts.receipts.begin(), job->drafts.receipts.end());
  reports_.written(written);
  const Volume* volume = job->drafts.volume;
  if (volume == nullptr || volume->kind() != Volume::Kind::local) return publish_drafts(job, {});
  if (unsynced_.empty()) sync_due_ = loop_.now() + kLongestWaitForSync;
  unsynced_.push_back(job);
  unsynced_files_ += job->drafts.files.size();
  // A third waits, a third is being synced, and a third gets its names.
  const size_t most_waiting = context_.nameless.total() / 3;
  if (most_waiting >= kFewestPerSync && unsynced_files_ >= most_waiting) sync_due_ = loop_.now();
  sync_alarm_.ring_within(sync_due_ - loop_.now());
}

void Worker::consider_sync() {
  if (syncing_ || unsynced_.empty()) return;
  if (writing_ > 0 && loop_.now() < sync_due_)
    return sync_alarm_.ring_within(sync_due_ - loop_.now());
  syncing_ = true;
  unsynced_files_ = 0;
  std::set<Volume*> volumes;
  for (const JobPtr& job : unsynced_) volumes.insert(job->drafts.volume);
  loop_.in_background(
      [volumes] {
        for (Volume* volume : volumes) volume->sync();
      },
      [this, jobs = std::exchange(unsynced_, {})](const Result<void>& synced) {
        syncing_ = false;
        for (const JobPtr& job : jobs) publish_drafts(job, synced);
        consider_sync();
      });
}

void Worker::publish_drafts(const JobPtr& job, const Result<void>& synced) {
  on_thread(
      job, [job, synced](Site& site) { publish(site, job->drafts, synced); },
      [this, job] { finish(job); });
}

void Worker::finish(const JobPtr& job) {
  --running_;
  reports_.done(job->outcome);
}

}  // namespace warren::copying

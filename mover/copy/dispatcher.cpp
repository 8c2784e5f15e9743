#include "dispatcher.h"

namespace warren::copying {
namespace {

constexpr std::array kLanes{Lane::operations, Lane::chunks};

bool moves_data(const msg::Task& task) {
  return task.kind() == msg::Task::COPY || lane_of(task) == Lane::chunks;
}

}  // namespace

Dispatcher::Dispatcher(const Plan& plan, Receipts receipts)
    : schedule_(plan, std::move(receipts), summary_) {}

void Dispatcher::join(const msg::Join& join) {
  const WorkerId id{join.rank()};
  workers_.emplace(id, Worker{join.capacity(), summary_.workers.size()});
  summary_.workers.push_back({join.rank(), join.host()});
  room_for_chunks_ += join.capacity().chunks();
  for (const Lane lane : kLanes) shares(lane).join(id);
}

void Dispatcher::on_written(WorkerId worker, uint64_t task) {
  const auto found = workers_.find(worker);
  if (found == workers_.end() || !found->second.held.contains(task)) return;
  Held& held = found->second.held.at(task);
  if (std::exchange(held.takes_room, false))
    --found->second.running.at(raw(lane_of(*held.work.task)));
}

Work Dispatcher::take_back(Worker& worker, uint64_t task, Instant now) {
  Held held = std::move(worker.held.extract(task).mapped());
  if (held.takes_room) --worker.running.at(raw(lane_of(*held.work.task)));
  if (moves_data(*held.work.task) && --worker.copying == 0) {
    summary_.workers[worker.index].busy += now - worker.busy_since;
  }
  --tasks_out_;
  return std::move(held.work);
}

void Dispatcher::on_done(WorkerId worker, msg::Outcome& outcome, Instant now) {
  const auto found = workers_.find(worker);
  if (found == workers_.end() || !found->second.held.contains(outcome.task())) return;
  Work work = take_back(found->second, outcome.task(), now);
  shares(lane_of(*work.task)).finished(worker, work.weight, moves_data(*work.task));
  count(found->second, outcome);
  schedule_.on_done(work, outcome);
}

void Dispatcher::count(const Worker& worker, const msg::Outcome& outcome) {
  summary_.copied += outcome.copied();
  summary_.linked += outcome.linked();
  summary_.updated += outcome.updated();
  summary_.unchanged += outcome.unchanged();
  summary_.deleted += outcome.deleted();
  summary_.bytes += {outcome.bytes()};
  summary_.workers[worker.index].bytes += {outcome.bytes()};
  summary_.errors += outcome.errors_size();
  if (!summary_.failure && !outcome.errors().empty()) {
    summary_.failure = Error{outcome.errors(0).errnum(), outcome.errors(0).message()};
  }
}

void Dispatcher::on_lost(WorkerId worker, Instant now) {
  auto entry = workers_.extract(worker);
  if (!entry) return;
  Worker& lost = entry.mapped();
  summary_.workers[lost.index].lost = true;
  room_for_chunks_ -= lost.capacity.chunks();
  for (const Lane lane : kLanes) shares(lane).leave(worker);
  while (!lost.held.empty()) schedule_.on_lost(take_back(lost, lost.held.begin()->first, now));
}

std::optional<Work> Dispatcher::next_for(WorkerId id, const Worker& worker, Lane lane) {
  const size_t room = lane == Lane::chunks ? worker.capacity.chunks() : worker.capacity.tasks();
  Backlog& backlog = schedule_.backlog();
  if (worker.running.at(raw(lane)) >= room || backlog.waiting(lane) == Size{}) return std::nullopt;
  const Size allowance = shares(lane).allowance(id, backlog.waiting(lane));
  if (allowance == Size{}) return std::nullopt;
  return backlog.take(lane, allowance, worker.capacity.files_per_task(), schedule_.may_walk());
}

Dispatcher::Assignment Dispatcher::give(WorkerId id, Worker& worker, Work work, Instant now) {
  const Lane lane = lane_of(*work.task);
  work.task->set_id(++last_task_);
  ++tasks_out_;
  ++worker.running.at(raw(lane));
  if (moves_data(*work.task) && worker.copying++ == 0) worker.busy_since = now;
  shares(lane).took(id, work.weight);
  return {id, worker.held.emplace(last_task_, Held{std::move(work)}).first->second.work.task};
}

std::vector<Dispatcher::Assignment> Dispatcher::assign(Instant now) {
  std::vector<Assignment> assignments;
  schedule_.advance(2 * room_for_chunks_);
  for (const Lane lane : kLanes) {
    shares(lane).advance(now);
    // One each in turn, so that a little work is spread too.
    for (size_t before = SIZE_MAX; before != assignments.size();) {
      before = assignments.size();
      for (auto& [id, worker] : workers_) {
        if (auto work = next_for(id, worker, lane)) {
          assignments.push_back(give(id, worker, std::move(*work), now));
        }
      }
    }
  }
  if (tasks_out_ == 0 && schedule_.backlog().empty() && !std::exchange(flushing_, true)) {
    for (auto& [id, worker] : workers_) {
      assignments.push_back(give(id, worker, Backlog::make_work(msg::Task::FLUSH, Hold{}), now));
    }
  }
  return assignments;
}

}  // namespace warren::copying

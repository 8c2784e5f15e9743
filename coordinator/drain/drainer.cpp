// Keeping track of which chunks are worth a look. drainer_granting.cpp acts on them.
#include "drainer.h"

namespace warren {
namespace {

// Before a recall that nobody is waiting for. Each one costs every writer a message, and the
// writers' records have time to fill whole chunks meanwhile.
constexpr Duration kRecallInterval = 1s;

std::string subject_of(NodeId node) { return "node " + std::to_string(raw(node)); }

}  // namespace

Drainer::Drainer(Scheduler& scheduler, Ledger& ledger, Sessions& sessions, Recalls& recalls,
                 Demand& demand, Commits& commits, const JobPaths& paths, Task wake)
    : scheduler_(scheduler),
      ledger_(ledger),
      state_(ledger.state()),
      sessions_(sessions),
      recalls_(recalls),
      demand_(demand),
      commits_(commits),
      paths_(paths),
      wake_(std::move(wake)),
      grants_(scheduler, state_, sessions),
      rate_alarm_(scheduler,
                  [this] {
                    ready_.merge(stalled_);
                    stalled_.clear();
                    wake_();
                  }),
      recall_alarm_(scheduler,
                    [this] {
                      to_review_.merge(to_recall_);
                      to_recall_.clear();
                      wake_();
                    }),
      watchdog_(scheduler, [this] { report_silent_nodes(); }) {}

void Drainer::advance(const Changes& changes) {
  for (const BodyId id : changes.dropped_hidden) {
    // Otherwise its last grant's outcome does this.
    if (const Work* work = lookup(work_, id); work == nullptr || work->busy.empty()) {
      garbage_.push_back(id);
    }
  }
  if (std::exchange(membership_changed_, false)) {
    for (const auto& [node, member] : state_.members()) {
      page_ = std::clamp(Size{member.profile.page_size()}, page_, kChunkSize);
      ready_.insert(node);
    }
    absl::btree_set<BodyId> all;
    for (const auto& [id, body] : state_.bodies()) all.insert(id);
    for (const BodyId id : all) rescan(id);
  }
  for (const auto& [id, node, chunk] : changes.arrivals) {
    if (const Body* body = state_.find(id)) enqueue(id, *body, node, chunk);
  }
  for (const BodyId id : changes.to_rescan) rescan(id);
  to_review_.insert(changes.to_review.begin(), changes.to_review.end());
  review_head();
  do {
    for (const BodyId id : std::exchange(to_review_, {})) review(id);
    serve_nodes();
  } while (!to_review_.empty() || squeeze());
  if (!work_.empty()) watchdog_.ring_within(1s);
}

void Drainer::on_progress(NodeId node, const pb::Progress& progress) {
  for (const pb::GrantDone& done : progress.grants()) grants_.on_done(node, done);
  if (!progress.grants().empty()) demand_.clear(subject_of(node));
  if (progress.quiet()) {
    grants_.on_quiet(node);
    membership_changed_ = true;
  }
  ready_.insert(node);
  wake_();
}

void Drainer::on_gone(NodeId node) {
  grants_.on_gone(node);
  demand_.clear(subject_of(node));
  membership_changed_ = true;
  wake_();
}

void Drainer::on_demand() {
  ready_.merge(stalled_);
  stalled_.clear();
  to_review_.insert(with_sparse_.begin(), with_sparse_.end());
  to_review_.insert(to_recall_.begin(), to_recall_.end());
  for (const BodyId id : troubled_) {
    work_.at(id).retry_at = {};
    to_review_.insert(id);
  }
}

void Drainer::set_publishing(bool active) {
  if (active != (publishing_changes_ % 2 == 1)) ++publishing_changes_;
}

Stamp Drainer::limit(BodyId id, const Body& body) const {
  const Stamp settled = recalls_.settled(body.file);
  if (body.hidden || state_.log().empty()) return settled;
  const pb::Step& head = state_.log().begin()->second;
  return head.commit().body() == raw(id) ? settled : std::min(settled, stamp_from(head.time()));
}

// Whether chunks with gaps go too.
bool Drainer::wants_all(const Body& body, const Work& work) const {
  if (work.squeezed && demand_.is_pressed()) return true;
  if (body.layers.front().commit == StepId{}) return body.layers.size() > 1;
  const pb::Step& commit = state_.log().at(body.layers.front().commit);
  return demand_.is_wanted(StepId{commit.id()}) || commits_.is_ripe(commit);
}

// A file with nothing in it is created by truncating it.
bool Drainer::needs_truncation(const Body& body) const {
  const Layer& layer = body.layers.front();
  return layer.cap || (body.hidden && !body.identity && layer.extents.empty() &&
                       layer.commit != StepId{} && commits_.is_ripe(state_.log().at(layer.commit)));
}

bool Drainer::has_drained(const pb::Step& commit) const {
  const BodyId id{commit.commit().body()};
  const Body& body = *state_.find(id);
  const Layer& layer = body.layers.front();
  const Work* work = lookup(work_, id);
  return layer.commit == StepId{commit.id()} && layer.is_drained() && body.identity &&
         layer.until <= recalls_.settled(body.file) && (work == nullptr || work->busy.empty());
}

NodeId Drainer::any_node() {
  const auto& members = state_.members();
  auto next = members.upper_bound(last_volunteer_);
  NodeId choice{};
  for (size_t tried = 0; tried < members.size(); ++tried, ++next) {
    if (next == members.end()) next = members.begin();
    if (next->second.presence != pb::PRESENT) continue;
    choice = next->first;
    if (sessions_.silence(choice) < 2 * kHeartbeat) break;
  }
  return last_volunteer_ = choice;
}

void Drainer::enqueue(BodyId id, const Body& body, NodeId node, Offset chunk) {
  NodeId holder = state_.holder(node);
  if (holder == NodeId{}) holder = any_node();
  if (holder == NodeId{}) return;  // The next node to join causes a rescan.
  queues_.push(holder, id, body.first_commit(), chunk);
  ready_.insert(holder);
}

void Drainer::enqueue_chunk(BodyId id, const Body& body, Offset chunk) {
  const auto first = body.layers.front().extents.first_from(chunk);
  if (first && first->range.begin < chunk + kChunkSize) enqueue(id, body, first->node, chunk);
}

void Drainer::rescan(BodyId id) {
  to_review_.insert(id);
  const Body* body = state_.find(id);
  if (body == nullptr) return;
  queues_.erase(id);
  if (Work* work = lookup(work_, id)) work->loss.reset();
  body->layers.front().extents.visit_chunks(
      kChunkSize, [&](Offset chunk, NodeId node) { enqueue(id, *body, node, chunk); });
}

void Drainer::review_head() {
  Stamp head_time = Stamp::max();
  if (!state_.log().empty()) {
    const pb::Step& head = state_.log().begin()->second;
    head_time = stamp_from(head.time());
    if (head.has_commit()) to_review_.insert(BodyId{head.commit().body()});
  }
  while (!behind_head_.empty() && behind_head_.begin()->first <= head_time) {
    to_review_.insert(behind_head_.begin()->second);
    behind_head_.erase(behind_head_.begin());
  }
}

void Drainer::forget(BodyId id) {
  queues_.erase(id);
  with_sparse_.erase(id);
  if (troubled_.erase(id) != 0) demand_.clear(std::to_string(raw(id)));
  if (const Work* work = lookup(work_, id); work != nullptr && work->busy.empty()) work_.erase(id);
}

// Sees to it that the body is reviewed again when its limit may have reached `wanted`.
void Drainer::await_limit(BodyId id, const Body& body, Stamp wanted) {
  if (recalls_.settled(body.file) >= wanted) {
    behind_head_.emplace(wanted, id);
    return;
  }
  Work& waiting_work = work_[id];
  if (waiting_work.recalling) return;
  // Gathering contested pages takes the writers' own time, so a burst is given time to end.
  const bool yields =
      !waiting_work.was_recalled && !demand_.is_pressed() && body.layers.front().commit == StepId{};
  const Duration interval = yields ? kLongestYield : kRecallInterval;
  waiting_work.recall_at = std::min(waiting_work.recall_at, scheduler_.now() + interval);
  const Duration wait = waiting_work.recall_at - scheduler_.now();
  if (wait > 0s && !demand_.has_waiters()) {
    to_recall_.insert(id);
    return recall_alarm_.ring_within(wait);
  }
  waiting_work.recalling = waiting_work.was_recalled = true;
  waiting_work.recall_at = Instant::max();
  const auto on_recalled = [this, id,
                            generation = demand_.generation()](const Result<void>& result) {
    if (Work* work = lookup(work_, id)) work->recalling = false;
    if (const Body* waiting = state_.find(id); !result && waiting != nullptr) {
      troubled_.insert(id);
      work_.try_emplace(id);
      demand_.report(std::to_string(raw(id)), result.error(), waiting->first_commit(), generation);
    }
    to_review_.insert(id);
    wake_();
  };
  recalls_.recall(body.file, on_recalled);
}

void Drainer::review(BodyId id) {
  const Body* found = state_.find(id);
  if (found == nullptr) return forget(id);
  const Body& body = *found;
  const Layer& layer = body.layers.front();
  Work& work = work_[id];
  queues_.set_rank(id, body.first_commit());
  if (work.loss)
    demand_.report(std::to_string(raw(id)), *work.loss, body.first_commit(), UINT64_MAX);
  if (!work.loss && work.failures == 0 && !work.recalling && troubled_.erase(id) != 0) {
    demand_.clear(std::to_string(raw(id)));
  }
  if (scheduler_.now() < work.retry_at) return;

  const Stamp allowed = limit(id, body);
  if (needs_truncation(body)) {
    if (layer.cap && layer.capped_at > allowed) return await_limit(id, body, layer.capped_at);
    if (work.busy.empty()) enqueue(id, body, {}, Offset{});
    return;
  }
  if (work.busy.empty()) {
    for (const Offset chunk : std::exchange(work.blocked, {})) enqueue_chunk(id, body, chunk);
  }
  if (!work.early.empty() && work.earliest <= allowed) {
    work.earliest = Stamp::max();
    for (const Offset chunk : std::exchange(work.early, {})) enqueue_chunk(id, body, chunk);
  } else if (!work.early.empty()) {
    await_limit(id, body, work.earliest);
  }
  if (!work.sparse.empty() && wants_all(body, work)) {
    for (const Offset chunk : std::exchange(work.sparse, {})) enqueue_chunk(id, body, chunk);
    with_sparse_.erase(id);
  }
  if (layer.until > recalls_.settled(body.file)) return await_limit(id, body, layer.until);
  if (layer.commit == StepId{} && body.layers.size() > 1 && layer.is_drained() &&
      work.busy.empty()) {
    ledger_.record_with([&](pb::Event& event) { event.set_layer_finished(raw(id)); });
  }
}

void Drainer::report_silent_nodes() {
  for (const auto& [node, member] : state_.members()) {
    const std::string subject = subject_of(node);
    const bool needed = !grants_.is_idle(node) || grants_.unheard().contains(node);
    if (needed && sessions_.silence(node) >= kNodeTimeout) {
      demand_.report(subject, sessions_.silence_error(node), StepId{}, UINT64_MAX);
    } else if (grants_.stalled_for(node) >= kSlowGlobal &&
               sessions_.silence(node) < kSilenceBeforeDeath) {
      demand_.note(subject,
                   "no write of " + sessions_.name_of(node) +
                       " has ended for a long time; global is slow or down, and is waited for");
    } else {
      demand_.clear(subject);
    }
  }
  if (!work_.empty()) watchdog_.ring_within(1s);
}

}  // namespace warren

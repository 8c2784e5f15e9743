#include "recalls.h"

namespace warren {

Recalls::Recalls(Scheduler& scheduler, Ledger& ledger, Sessions& sessions)
    : scheduler_(scheduler),
      ledger_(ledger),
      sessions_(sessions),
      attr_leases_(scheduler, sessions),
      watchdog_(scheduler, [this] { fail_overdue(); }) {
  // What an earlier coordinator told the nodes is not journalled, so assume the most.
  for (const auto& [file, openers] : ledger.state().open_files()) {
    for (const auto& [node, handles] : openers.nodes) alone_[file].insert(node);
    if (openers.writing_nodes > 0) contended_[file] = {};
  }
}

Recalls::Waiter Recalls::waiter_for(const CallPtr& call, Task on_success) {
  watchdog_.ring_within(1s);
  const auto resume = [this, call, on_success = std::move(on_success)](const Result<void>& result) {
    if (!result) return sessions_.refuse(call, result.error());
    if (on_success) on_success();
    sessions_.retry(call);
  };
  return {resume, call->node, scheduler_.now()};
}

// A node that only appends, and knows that it is not alone, reports each write before its turn
// ends.
bool Recalls::may_have_unreported(FileId file, NodeId node, const Openers::Handles& handles) const {
  if (handles.writing > handles.appending) return true;
  const auto* alone = lookup(alone_, file);
  const AppendTurn* turn = lookup(append_turns_, file);
  return handles.writing > 0 &&
         ((alone != nullptr && alone->contains(node)) || (turn != nullptr && turn->node == node));
}

bool Recalls::has_all_writes(const CallPtr& call, FileId file) {
  if (call->recalled || !ledger_.state().openers(file).has_writer_besides(call->node)) return true;
  join_round(file, waiter_for(call, [call] { call->recalled = true; }));
  return false;
}

void Recalls::recall(FileId file, Callback<void> done) {
  watchdog_.ring_within(1s);
  join_round(file, {std::move(done), {}, scheduler_.now()});
}

void Recalls::join_round(FileId file, Waiter waiter) {
  const auto [round, is_new] = rounds_.try_emplace(file);
  round->second.next.push_back(std::move(waiter));
  // Not at once, so that requests which arrived together share it.
  if (is_new) scheduler_.soon([this, file] { start_round(file); });
}

void Recalls::start_round(FileId file) {
  Round& round = rounds_.at(file);
  const Openers& openers = ledger_.state().openers(file);
  round.waiters = std::exchange(round.next, {});
  round.stamp = ledger_.next_stamp();
  round.writers = openers.writing_nodes;
  round.complete = std::any_of(round.waiters.begin(), round.waiters.end(),
                               [](const Waiter& waiter) { return waiter.node == NodeId{}; });
  const NodeId sole_asker = round.waiters.size() == 1 ? round.waiters[0].node : NodeId{};
  for (const auto& [node, handles] : openers.nodes) {
    if (handles.writing == 0 || node == sole_asker) continue;
    if (!round.complete && !may_have_unreported(file, node, handles)) continue;
    round.awaited.insert(node);
    owed_reports_[node].emplace(round.stamp, file);
    sessions_.orders(node).set_recall(true);
  }
  if (round.awaited.empty()) finish_round(file);
}

void Recalls::finish_round(FileId file) {
  Round& round = rounds_.at(file);
  if (Contention* contention = lookup(contended_, file); contention != nullptr && round.complete) {
    contention->settled = round.stamp;
    if (round.writers <= 1 && contention->since < round.stamp) contended_.erase(file);
  }
  const std::vector<Waiter> waiters = std::move(round.waiters);
  if (round.next.empty()) {
    rounds_.erase(file);
  } else {
    scheduler_.soon([this, file] { start_round(file); });
  }
  for (const Waiter& waiter : waiters) waiter.done({});
}

void Recalls::on_watermark(NodeId node, Stamp watermark) {
  for (;;) {
    auto* owed = lookup(owed_reports_, node);
    if (owed == nullptr || owed->empty() || owed->begin()->first > watermark) return;
    const FileId file = owed->begin()->second;
    owed->erase(owed->begin());
    Round& round = rounds_.at(file);
    round.awaited.erase(node);
    if (round.awaited.empty()) finish_round(file);
  }
}

bool Recalls::has_told_others(const CallPtr& call, FileId file) {
  const auto* alone = lookup(alone_, file);
  if (alone == nullptr || alone->size() == alone->count(call->node))
    return attr_leases_.have_expired(call, file);
  Telling& telling = tellings_[file];
  for (const NodeId node : *alone) {
    if (node != call->node && telling.awaited.insert(node).second) {
      sessions_.orders(node).add_share(raw(file));
    }
  }
  telling.waiters.push_back(waiter_for(call));
  return false;
}

void Recalls::on_told(NodeId node, FileId file) {
  if (auto* alone = lookup(alone_, file)) {
    alone->erase(node);
    if (alone->empty()) alone_.erase(file);
  }
  Telling* telling = lookup(tellings_, file);
  if (telling == nullptr) return;
  telling->awaited.erase(node);
  if (!telling->awaited.empty()) return;
  const std::vector<Waiter> waiters = std::move(telling->waiters);
  tellings_.erase(file);
  for (const Waiter& waiter : waiters) waiter.done({});
}

bool Recalls::grant_alone(FileId file, NodeId node) {
  const Openers& openers = ledger_.state().openers(file);
  if (!openers.nodes.contains(node) || openers.has_writer_besides(node) ||
      tellings_.contains(file)) {
    return false;
  }
  alone_[file].insert(node);
  return true;
}

Duration Recalls::lease_attrs(FileId file, NodeId node) {
  const State& state = ledger_.state();
  // A directory changes with each name in it, and a file with each write.
  if (state.inode(file).is_directory() || state.openers(file).writing_nodes > 0) return 0s;
  return attr_leases_.grant(node, file);
}

bool Recalls::has_append_turn(const CallPtr& call, FileId file) {
  if (call->has_append_turn) return true;
  const auto on_turn = [this, call, file](const Result<void>& turn) {
    if (!turn) return sessions_.refuse(call, turn.error());
    const auto on_recalled = [this, call, file](const Result<void>& result) {
      call->has_append_turn = true;
      if (result && !call->answered) return sessions_.retry(call);
      if (!result) sessions_.refuse(call, result.error());
      on_appended(call->node, file);
    };
    join_round(file, {on_recalled, call->node, scheduler_.now()});
  };
  watchdog_.ring_within(1s);
  AppendTurn& turn = append_turns_[file];
  turn.queue.push_back({on_turn, call->node, scheduler_.now()});
  if (turn.node == NodeId{}) pass_append_turn(file);
  return false;
}

void Recalls::pass_append_turn(FileId file) {
  AppendTurn& turn = append_turns_.at(file);
  if (turn.queue.empty()) {
    append_turns_.erase(file);
    return;
  }
  const Waiter next = std::move(turn.queue.front());
  turn.queue.pop_front();
  turn.node = next.node;
  next.done({});
}

void Recalls::on_appended(NodeId node, FileId file) {
  const AppendTurn* turn = lookup(append_turns_, file);
  if (turn != nullptr && turn->node == node) pass_append_turn(file);
}

void Recalls::note_writer(FileId file, NodeId node) {
  if (!ledger_.state().openers(file).has_writer_besides(node)) return;
  contended_[file].since = ledger_.next_stamp();
}

bool Recalls::has_silent_writer(FileId file) const {
  return std::ranges::any_of(ledger_.state().openers(file).nodes, [this](const auto& opener) {
    const auto& [node, handles] = opener;
    return handles.writing > 0 &&
           (!sessions_.has_greeted(node) || sessions_.silence(node) >= 2 * kHeartbeat);
  });
}

Stamp Recalls::settled(FileId file) const {
  const Contention* contention = lookup(contended_, file);
  return contention != nullptr ? contention->settled : Stamp::max();
}

void Recalls::on_released(NodeId node, FileId file) {
  const Openers& openers = ledger_.state().openers(file);
  if (openers.writing_nodes == 0) contended_.erase(file);
  if (openers.nodes.contains(node)) return;
  on_appended(node, file);
  // A `share` order on its way is still answered, and that answer must not count for a later one.
  const Telling* telling = lookup(tellings_, file);
  if (telling == nullptr || !telling->awaited.contains(node)) on_told(node, file);
}

void Recalls::on_restart(NodeId node) {
  std::vector<FileId> files;
  for (const auto& [file, nodes] : alone_) {
    if (nodes.contains(node)) files.push_back(file);
  }
  for (const FileId file : files) on_told(node, file);
  on_watermark(node, Stamp::max());
}

void Recalls::fail_overdue() {
  std::vector<std::pair<Waiter, NodeId>> overdue;
  const auto collect = [&](auto& waiters, NodeId awaited) {
    if (sessions_.silence(awaited) < kNodeTimeout) return;
    std::erase_if(waiters, [&](const Waiter& waiter) {
      const bool late = scheduler_.now() - waiter.since >= kHeartbeat;
      if (late) overdue.emplace_back(waiter, awaited);
      return late;
    });
  };
  for (auto& [file, round] : rounds_) {
    for (const NodeId node : round.awaited) {
      collect(round.waiters, node);
      collect(round.next, node);
    }
  }
  for (auto& [file, telling] : tellings_) {
    for (const NodeId node : telling.awaited) collect(telling.waiters, node);
  }
  for (auto& [file, turn] : append_turns_) collect(turn.queue, turn.node);
  if (!rounds_.empty() || !tellings_.empty() || !append_turns_.empty()) watchdog_.ring_within(1s);
  for (const auto& [waiter, node] : overdue) waiter.done(sessions_.silence_error(node));
}

}  // namespace warren

#include "stage_syncs.h"

namespace warren {

StageSyncs::StageSyncs(Context& context)
    : job_(context), watchdog_(context.scheduler, [this] { give_up_on_silent_nodes(); }) {}

void StageSyncs::sync(Callback<void> done) {
  next_waiters_.push_back(std::move(done));
  if (waiters_.empty()) start_round();
}

bool StageSyncs::can_answer(NodeId node) const {
  return job_.state.is_present(node) && job_.sessions.silence(node) < kSilenceBeforeDeath;
}

void StageSyncs::start_round() {
  waiters_ = std::exchange(next_waiters_, {});
  failed_ = false;
  for (const auto& [node, member] : job_.state.members()) {
    if (member.backlog == Size{} || member.reported_through <= synced_through_[node]) continue;
    if (can_answer(node)) {
      awaited_[node] = member.reported_through;
      job_.sessions.orders(node).set_sync_through(raw(member.reported_through));
    } else {
      failed_ = true;
    }
  }
  awaited_.empty() ? finish_round() : watchdog_.ring_within(1s);
}

void StageSyncs::finish_round() {
  const Result<void> result = failed_ ? Error{EIO} : Result<void>();
  for (const Callback<void>& waiter : std::exchange(waiters_, {})) waiter(result);
  if (!next_waiters_.empty()) start_round();
}

void StageSyncs::take_answer(NodeId node, bool synced) {
  if (awaited_.erase(node) == 0) return;
  failed_ = failed_ || !synced;
  if (awaited_.empty()) finish_round();
}

void StageSyncs::on_progress(NodeId node, const pb::Progress& progress) {
  for (const pb::StageSynced& answer : progress.synced()) {
    const Stamp through = stamp_from(answer.through());
    if (!answer.failed()) synced_through_[node] = std::max(synced_through_[node], through);
    // It may be the late answer to a round that gave up on the node.
    if (const Stamp* wanted = lookup(awaited_, node); wanted != nullptr && through >= *wanted) {
      take_answer(node, !answer.failed());
    }
  }
}

void StageSyncs::on_gone(NodeId node) { take_answer(node, false); }

void StageSyncs::give_up_on_silent_nodes() {
  for (const auto& [node, through] : absl::btree_map<NodeId, Stamp>(awaited_)) {
    if (!can_answer(node)) take_answer(node, false);
  }
  if (!awaited_.empty()) watchdog_.ring_within(1s);
}

}  // namespace warren

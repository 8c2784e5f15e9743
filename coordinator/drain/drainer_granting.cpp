// Turning queued chunks into grants, and grants' outcomes into events.
#include <fmt/format.h>

#include "coordinator/state/placement.h"
#include "drainer.h"
#include "warren/text.h"

namespace warren {
namespace {

// Grants that nobody waits for gather for this long, since many cost a mover little more than one.
constexpr Duration kGrantGathering = 5ms;
constexpr Duration kQuickRetry = 20ms;
constexpr Duration kSlowRetry = 1s;
// Errors that a stale plan or a restarting peer explains are reported only if they persist.
constexpr int kPatience = 3;

bool may_pass(int errnum) { return errnum == ESTALE || errnum == ENODATA || errnum == ETIMEDOUT; }

bool fills(std::span<const Extent> extents, Range range) {
  Size covered;
  for (const Extent& extent : extents) covered += extent.range.length();
  return covered == range.length();
}

}  // namespace

// One chunk for each node in turn, so that contested chunks spread evenly.
void Drainer::serve_nodes() {
  if (ready_.empty()) return;
  const Instant now = scheduler_.now();
  if (now < next_round_ && !demand_.has_waiters())
    return rate_alarm_.ring_within(next_round_ - now);
  next_round_ = now + kGrantGathering;
  while (!ready_.empty()) {
    for (const NodeId node : std::exchange(ready_, {})) {
      if (serve(node)) ready_.insert(node);
    }
  }
}

bool Drainer::serve(NodeId node) {
  const auto rank = queues_.next_rank(node);
  if (!rank || !grants_.has_room(node)) return false;
  const bool metered = !demand_.is_unmetered(*rank);
  const bool paused = !demand_.is_flowing() && !demand_.is_wanted(*rank);
  const Duration delay = metered ? grants_.delay(node) : 0s;
  if (paused || delay > 0s) {
    stalled_.insert(node);
    if (!paused) rate_alarm_.ring_within(delay);
    return false;
  }
  const auto [body, chunk] = queues_.pop(node);
  examine(node, body, chunk, metered);
  return true;
}

// A full stage that has no whole chunk to drain must take what there is.
bool Drainer::squeeze() {
  const auto& full = demand_.full_stages();
  const auto is_stuck = [&](NodeId node) {
    return grants_.is_idle(node) && !queues_.next_rank(node);
  };
  if (std::none_of(full.begin(), full.end(), is_stuck)) return false;
  for (const BodyId id : with_sparse_) {
    if (!std::exchange(work_.at(id).squeezed, true)) to_review_.insert(id);
  }
  return !to_review_.empty();
}

// The extents of `range` that may go now. It shrinks to a page boundary if they are too many.
std::vector<Extent> Drainer::select(const Body& body, Work& work, Range& range, Stamp limit,
                                    Size most) {
  std::vector<Extent> extents;
  Size bytes;
  const Offset chunk = range.begin;
  body.layers.front().extents.visit(range, [&](const Extent& extent) {
    if (extent.range.begin >= range.end) return false;
    if (extent.stamp > limit) {
      work.early.insert(chunk);
      work.earliest = std::min(work.earliest, extent.stamp);
      return true;
    }
    if (!extent.is_hole() && bytes + extent.range.length() >= most) {
      const Size room = most - std::min(most, bytes);
      range.end = std::min(range.end, (extent.range.begin + std::max(room, Size{1})).ceil(page_));
    }
    if (extents.size() == kMaxExtentsPerMessage) {
      range.end = std::min(range.end, extent.range.end.ceil(page_));
    }
    extents.push_back(extent.clip(range));
    if (!extent.is_hole()) bytes += extents.back().range.length();
    return true;
  });
  return extents;
}

void Drainer::examine(NodeId node, BodyId id, Offset chunk, bool metered) {
  const Body* found = state_.find(id);
  if (found == nullptr) return;
  const Body& body = *found;
  Work& work = work_[id];
  if (const bool resting = scheduler_.now() < work.retry_at; resting || needs_truncation(body)) {
    work.blocked.insert(chunk);
    if (!resting) truncate(node, id, body);
    return;
  }
  const auto busy = work.busy.upper_bound(chunk);
  if (busy != work.busy.end() && busy->second <= chunk) {
    work.blocked.insert(chunk);
    return;
  }
  Range claimed{chunk, std::min(chunk + kChunkSize, kMaxOffset)};
  const auto first = body.layers.front().extents.first_from(chunk);
  if (first && first->is_hole() && first->range.covers(claimed)) {
    claimed.end = std::max(claimed.end, first->range.end.floor(kChunkSize));
    if (busy != work.busy.end()) claimed.end = std::min(claimed.end, busy->second);
  }
  Range range = claimed;
  const Stamp allowed = limit(id, body);
  auto extents = select(body, work, range, allowed, metered ? grants_.portion(node) : kChunkSize);
  if (work.early.contains(chunk)) to_review_.insert(id);
  if (extents.empty()) return;

  const bool nameless = state_.inode(body.file).attr.nlink() == 0;
  if ((nameless || !fills(extents, range)) && !wants_all(body, work)) {
    work.sparse.insert(chunk);
    work.squeezed = false;
    with_sparse_.insert(id);
    return;
  }
  Attempt attempt{.claimed = claimed};
  set_lost_aside(id, body, extents, attempt.result);
  if (extents.empty()) return;
  for (const Extent& extent : extents) {
    attempt.result.set_through(std::max(attempt.result.through(), raw(extent.stamp)));
  }
  const Ownership ownership =
      assign_pages(extents, page_, node, [this](NodeId origin) { return state_.holder(origin); });
  for (const Share& share : ownership.shares) {
    const bool free =
        grants_.has_room(share.owner) && (!metered || grants_.delay(share.owner) <= 0s);
    if (!free && share.owner != node) return enqueue(id, body, share.owner, chunk);
  }
  attempt.result.set_begin(range.begin.bytes);
  attempt.result.set_end(range.end.bytes);
  attempt.result.set_contested_pages(ownership.contested_pages);
  for (const Share& share : ownership.shares) {
    (*attempt.result.mutable_bytes_by_owner())[raw(share.owner)] = share.bytes.bytes;
    if (share.contested_pages > 0)
      (*attempt.result.mutable_contested_by_owner())[raw(share.owner)] = share.contested_pages;
  }
  pb::Grant grant;
  grant.set_uncached(body.hidden && state_.is_new(id) && !body.displaced &&
                     work.granted.insert(chunk).second);
  issue(id, std::move(grant), ownership.shares, std::move(attempt), metered);
}

// The other nodes' bytes drain all the same, so that their stages do not fill for good.
void Drainer::set_lost_aside(BodyId id, const Body& body, std::vector<Extent>& extents,
                             pb::Drained& result) {
  Work& work = work_.at(id);
  absl::btree_set<NodeId> lost_nodes;
  std::erase_if(extents, [&](const Extent& extent) {
    if (extent.is_hole() || state_.holder(extent.node) != NodeId{}) return false;
    lost_nodes.insert(extent.node);
    if (work.loss) return true;
    const Member& origin = state_.member(extent.node);
    const std::string name = sessions_.name_of(extent.node);
    const std::string fate =
        origin.presence == pb::ABSENT
            ? fmt::format("wait for the stage of {} on {}", name, quote(origin.profile.host()))
            : fmt::format(
                  "were lost with {}; mount that node again, or end the job and run `warren "
                  "recover --skip-lost`",
                  name);
    work.loss = {
        EIO, fmt::format("bytes {}-{} of {}, and perhaps more, {}", extent.range.begin.bytes,
                         extent.range.end.bytes - 1, quote(state_.display_path(body.file)), fate)};
    troubled_.insert(id);
    to_review_.insert(id);
    return true;
  });
  for (const NodeId node : lost_nodes) result.add_skipped_nodes(raw(node));
}

void Drainer::truncate(NodeId node, BodyId id, const Body& body) {
  const Layer& layer = body.layers.front();
  const Work& work = work_.at(id);
  if (!work.busy.empty()) return;  // Its outcome causes a review.
  if (layer.cap && layer.capped_at > limit(id, body)) return await_limit(id, body, layer.capped_at);
  Attempt attempt{.claimed = kWholeFile};
  attempt.result.set_body(raw(id));
  attempt.result.set_truncated(true);
  attempt.result.set_through(raw(layer.capped_at));
  // All ranks of a program may truncate a new file before any of it exists on global.
  if (layer.cap && body.hidden && !body.identity && !work.ever_granted && state_.is_new(id)) {
    return ledger_.record_with(
        [&](pb::Event& event) { *event.mutable_drained() = attempt.result; });
  }
  pb::Grant grant;
  grant.set_truncate(layer.cap.value_or(Offset{}).bytes);
  issue(id, std::move(grant), {{.owner = node}}, std::move(attempt), false);
}

void Drainer::issue(BodyId id, pb::Grant grant, const std::vector<Share>& shares, Attempt attempt,
                    bool metered) {
  const Body& body = *state_.find(id);
  Work& work = work_.at(id);
  work.ever_granted = true;
  work.busy[attempt.claimed.end] = attempt.claimed.begin;
  attempt.result.set_body(raw(id));
  attempt.generation = demand_.generation();
  attempt.publishing_changes = publishing_changes_;
  *grant.mutable_backing() = Placement(state_, paths_).backing(body.file, id, &body);
  grants_.issue(grant, shares, metered,
                [this, id, attempt = std::move(attempt)](const Grants::Outcome& outcome) {
                  on_outcome(id, attempt, outcome);
                });
}

void Drainer::on_outcome(BodyId id, const Attempt& attempt, const Grants::Outcome& outcome) {
  Work& work = work_.at(id);
  work.busy.erase(attempt.claimed.end);
  to_review_.insert(id);
  const Body* body = state_.find(id);
  if (body == nullptr) {
    if (work.busy.empty()) garbage_.push_back(id);
    return;
  }
  if (outcome.error) {
    on_failure(id, attempt, *outcome.error);
  } else if (!outcome.interrupted) {
    work.failures = work.doubts = work.misses = 0;
    ledger_.record_with([&](pb::Event& event) {
      *event.mutable_drained() = attempt.result;
      if (!body->identity && outcome.identity) {
        *event.mutable_drained()->mutable_identity() = *outcome.identity;
      }
    });
  }
  work.blocked.insert(attempt.claimed.begin);
  for (auto chunk = work.blocked.find(attempt.claimed.begin);
       chunk != work.blocked.end() && *chunk < attempt.claimed.end;
       chunk = work.blocked.erase(chunk)) {
    enqueue_chunk(id, *body, *chunk);
  }
  // Only the ends of a long hole are queued at first.
  const auto next = body->layers.front().extents.first_from(attempt.claimed.end);
  if (next && next->is_hole()) enqueue_chunk(id, *body, attempt.claimed.end);
}

void Drainer::on_failure(BodyId id, const Attempt& attempt, const Error& error) {
  const Body& body = *state_.find(id);
  Work& work = work_.at(id);
  const bool first_of_round = scheduler_.now() >= work.retry_at;
  const bool publisher_was_still =
      attempt.publishing_changes == publishing_changes_ && publishing_changes_ % 2 == 0;
  const bool missed = error.errnum == ESTALE && !body.hidden;
  if (first_of_round && (!missed || publisher_was_still)) ++(missed ? work.misses : work.failures);
  if (work.misses >= kPatience && work.busy.empty()) {
    work.misses = 0;
    ledger_.record_with([&](pb::Event& event) { event.set_displaced(raw(id)); });
  }
  if (first_of_round && !missed) work.doubts = may_pass(error.errnum) ? work.doubts + 1 : 0;
  const bool lasting = !missed && (!may_pass(error.errnum) || work.doubts >= kPatience);
  if (first_of_round) {
    const Duration delay = lasting ? kSlowRetry : kQuickRetry;
    work.retry_at = scheduler_.now() + delay;
    scheduler_.after(delay, [this, id] {
      to_review_.insert(id);
      wake_();
    });
  }
  if (!lasting) return;
  troubled_.insert(id);
  const Error named{may_pass(error.errnum) ? EIO : error.errnum,
                    fmt::format("cannot drain {}: {}; its data stays staged, and is tried again",
                                quote(state_.display_path(body.file)), error.message)};
  demand_.report(std::to_string(raw(id)), named, body.first_commit(), attempt.generation);
}

}  // namespace warren

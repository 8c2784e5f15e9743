#include "lanes.h"

#include <queue>

namespace warren {
namespace {

// Collecting often leaves little for a close to wait for.
constexpr Duration kTick = 500us;
// Then the next program may have the rest of the segment, and an idle node has no timer.
constexpr Duration kIdle = 50ms;
// Stamps run ahead of the clock only by a nanosecond for each write.
constexpr Duration kMostAhead = 1s;

// Adds `next` to `run` if it follows on, both in the file and in the stage.
bool extend(StagedWrite& run, const StagedWrite& next) {
  Extent& extent = run.extent;
  if (run.file != next.file || extent.range.end != next.extent.range.begin ||
      extent.address + extent.range.length() != next.extent.address) {
    return false;
  }
  extent.range.end = next.extent.range.end;
  extent.stamp = next.extent.stamp;
  return true;
}

}  // namespace

Lanes::Lanes(Scheduler& scheduler, Stage& stage, JobClock& clock, Observer& observer)
    : scheduler_(scheduler),
      stage_(stage),
      clock_(clock),
      observer_(observer),
      alarm_(scheduler, [this] { tick(); }) {}

void Lanes::start(preload::Board& board, Task on_damage) {
  board_ = &board;
  on_damage_ = std::move(on_damage);
}

void Lanes::publish_clock() {
  const Instant then = scheduler_.now() + kTick;
  const Duration offset = clock_.latest(then).time_since_epoch() - then.time_since_epoch();
  largest_offset_ = std::max(largest_offset_, offset);
  board_->clock_offset = offset;
}

const Segment* Lanes::open(Size room, SegmentId previous) {
  close_if([&](const Lane& lane) {
    const MutableBytes memory = lane.segment->memory();
    return records::room(memory, records::tail_of(memory).load()) < room;
  });
  if (damaged_ || !observer_.allows_lanes(stage_.segment_size() * (lanes_.size() + 1)))
    return nullptr;
  // Most of the stage is for data that can drain, so beyond this programs share lanes.
  if (!lanes_.empty() && stage_.segment_size() * (lanes_.size() + 1) > stage_.capacity() / 4)
    return lanes_[++turn_ % lanes_.size()].segment;
  Segment* segment = stage_.lend(room, previous);
  if (segment == nullptr) return nullptr;
  publish_clock();
  lanes_.push_back({segment, scheduler_.now()});
  collect();
  segment->open_lane();
  alarm_.ring_within(kTick);
  return segment;
}

Stamp Lanes::next_stamp() {
  const Instant now = scheduler_.now();
  const Stamp least = clock_.next_stamp(now);
  if (lanes_.empty()) return least;
  auto [previous, stamp] = board_->take_stamp(least);
  const Stamp plausible = std::max(least, Stamp{now.time_since_epoch() + largest_offset_});
  if (stamp > plausible + kMostAhead) {
    damaged_ = true;
    stamp = plausible;
  }
  clock_.observe(stamp);
  if (previous != collected_through_) {
    collecting_ = true;
    merge(stamp);
    collecting_ = false;
  }
  collected_through_ = stamp;
  if (damaged_ && on_damage_) std::exchange(on_damage_, nullptr)();
  return stamp;
}

bool Lanes::read_next(Lane& lane, Stamp after) {
  if (lane.segment->count() >= lane.committed) return false;
  lane.next = lane.segment->next_record();
  if (lane.next && lane.next->stamp > after) return true;
  damaged_ = true;
  return false;
}

void Lanes::merge(Stamp through) {
  const auto is_later = [](const Lane* a, const Lane* b) {
    return a->next->stamp > b->next->stamp;
  };
  std::priority_queue<Lane*, std::vector<Lane*>, decltype(is_later)> heads(is_later);
  for (Lane& lane : lanes_) {
    lane.committed = lane.segment->disturb_lane();
    if (read_next(lane, collected_through_)) heads.push(&lane);
  }
  const Instant now = scheduler_.now();
  std::optional<StagedWrite> run;
  bool joins = false;
  const auto pass_on = [&] {
    if (run && !observer_.on_lane_write(*run)) damaged_ = true;
  };
  while (!heads.empty() && heads.top()->next->stamp <= through) {
    Lane& lane = *heads.top();
    heads.pop();
    lane.last_used = now;
    const StagedWrite write = lane.segment->accept(*lane.next);
    if (!joins || !extend(*run, write)) {
      pass_on();
      run = write;
      joins = observer_.is_alone_with(write.file);
    }
    if (read_next(lane, write.extent.stamp)) heads.push(&lane);
  }
  pass_on();
}

void Lanes::close_if(absl::FunctionRef<bool(const Lane&)> is_done) {
  const auto closing = std::partition(lanes_.begin(), lanes_.end(), std::not_fn(is_done));
  for (const Lane& lane : std::span(closing, lanes_.end())) lane.segment->close_lane();
  collect();
  for (const Lane& lane : std::span(closing, lanes_.end())) stage_.take_back(*lane.segment);
  lanes_.erase(closing, lanes_.end());
}

void Lanes::close_all() {
  close_if([](const Lane&) { return true; });
}

void Lanes::tick() {
  publish_clock();
  collect();
  const bool allowed = !damaged_ && observer_.allows_lanes({});
  const Instant idle_since = scheduler_.now() - kIdle;
  close_if([&](const Lane& lane) { return !allowed || lane.last_used < idle_since; });
  if (!lanes_.empty()) alarm_.ring_within(kTick);
}

}  // namespace warren

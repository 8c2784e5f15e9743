#include "partner_copier.h"

namespace warren {
namespace {

constexpr Duration kCopyDelay = 10ms;
constexpr Duration kRetry = 250ms;
constexpr unsigned kRoundBitsPerIncarnation = 40;

void add_patches(const Segment& segment, Size begin, Size end, std::vector<pb::Replica>& messages) {
  for (Size at = begin; at < end; at += kChunkSize) {
    if (messages.empty() || Size{messages.back().ByteSizeLong()} >= kChunkSize) {
      messages.emplace_back().set_segment(raw(segment.id()));
      messages.back().set_segment_size(segment.memory().size());
    }
    pb::Replica::Patch& patch = *messages.back().add_patches();
    patch.set_position(at.bytes);
    patch.set_data(&segment.memory()[at.bytes], std::min(end - at, kChunkSize).bytes);
  }
}

}  // namespace

PartnerCopier::PartnerCopier(Scheduler& scheduler, Stage& stage, Peers& peers, uint64_t incarnation)
    : stage_(stage),
      peers_(peers),
      last_round_(incarnation << kRoundBitsPerIncarnation),
      alarm_(scheduler, [this] { advance(); }) {}

void PartnerCopier::set_partner(const pb::Source& partner) {
  if (partner.node() != partner_.node()) {
    sending_.reset();
    introduced_ = false;
    inherited_ = stage_.is_empty() ? std::nullopt : std::optional(stage_.end());
    cursor_ = {};
    freed_.clear();
  }
  partner_ = partner;
  alarm_.ring_soon();
}

// If this gets lost, the copy stays until that node's stage is removed.
void PartnerCopier::release(const std::string& endpoint) {
  if (endpoint == partner_.endpoint()) return;
  pb::Replica forget;
  forget.set_start_over(true);
  forget.set_round(++last_round_);
  peers_.replicate(endpoint, std::move(forget), [](const Result<void>&) {});
}

void PartnerCopier::on_write() {
  if (partner_.node() != 0 && !alarm_.is_set()) alarm_.ring_within(kCopyDelay);
}

void PartnerCopier::on_freed(SegmentId segment) {
  if (partner_.node() != 0) freed_.push_back(segment);
  on_write();
}

void PartnerCopier::await_copy(bool durably, Callback<void> done) {
  if (partner_.node() == 0 && !durably) return done({});
  waiters_.push_back({stage_.end(), durably, std::move(done)});
  alarm_.ring_soon();
}

const Segment* PartnerCopier::next_to_copy() const {
  const Segment* segment = stage_.first_from(cursor_.segment);
  const bool is_done = segment != nullptr && segment->id() == cursor_.segment &&
                       segment->data_end() == cursor_.data_end;
  return is_done ? stage_.first_from(successor(cursor_.segment)) : segment;
}

// The target's own segment may have drained and gone before it was copied.
bool PartnerCopier::is_copied(Address target) const {
  const Segment* next = next_to_copy();
  if (next == nullptr) return true;
  return target <=
         address_in(next->id(), next->id() == cursor_.segment ? cursor_.data_end : Size{});
}

std::vector<PartnerCopier::Waiter> PartnerCopier::take_waiters(
    const std::function<bool(const Waiter&)>& which) {
  const auto first = std::stable_partition(waiters_.begin(), waiters_.end(), std::not_fn(which));
  std::vector<Waiter> taken(first, waiters_.end());
  waiters_.erase(first, waiters_.end());
  return taken;
}

void PartnerCopier::advance() {
  const auto is_done = [this](const Waiter& waiter) {
    return partner_.node() == 0 || (!waiter.durably && !inherited_ && is_copied(waiter.target));
  };
  for (const Waiter& waiter : take_waiters(is_done)) {
    waiter.done(waiter.durably ? Error{ENODEV} : Result<void>());
  }
  if (sending_ || partner_.node() == 0) return;
  if (!introduced_) return introduce();

  // The last partner may have synced what is inherited, so its successor must too.
  const auto can_sync = [this](const Waiter& waiter) { return is_copied(waiter.target); };
  const bool wants_sync =
      inherited_ ? is_copied(*inherited_) : std::any_of(waiters_.begin(), waiters_.end(), can_sync);
  if (!wants_sync && freed_.empty()) return copy_more();
  pb::Replica message;
  message.set_sync(wants_sync);
  for (const SegmentId id : freed_) message.add_freed_segments(raw(id));
  send({message}, [this, count = freed_.size(), wants_sync, can_sync] {
    freed_.erase(freed_.begin(), freed_.begin() + static_cast<ptrdiff_t>(count));
    if (!wants_sync) return;
    inherited_.reset();
    for (const Waiter& waiter : take_waiters(can_sync)) waiter.done({});
  });
}

// It may have a copy from an earlier time, which has to serve until it is brought up to date.
void PartnerCopier::introduce() {
  pb::Replica message;
  message.set_start_over(true);
  for (const Segment* segment = stage_.first_from({}); segment != nullptr;
       segment = stage_.first_from(successor(segment->id()))) {
    message.add_kept_segments(raw(segment->id()));
  }
  send({message}, [this] { introduced_ = true; });
}

// One segment's news at a time: its data, and then the slots and the header that vouch for it.
void PartnerCopier::copy_more() {
  const Segment* segment = next_to_copy();
  if (segment == nullptr) return;
  const Cursor from =
      segment->id() == cursor_.segment ? cursor_ : Cursor{segment->id(), records::kHeaderSize, {}};
  const Size size = size_of(segment->memory());
  std::vector<pb::Replica> messages;
  add_patches(*segment, from.data_end, segment->data_end(), messages);
  add_patches(*segment, segment->slots_begin(), size - from.slots_size, messages);
  add_patches(*segment, {}, records::kHeaderSize, messages);
  send(std::move(messages), [this, to = Cursor{segment->id(), segment->data_end(),
                                               size - segment->slots_begin()}] { cursor_ = to; });
}

void PartnerCopier::send(std::vector<pb::Replica> messages, Task on_success) {
  const uint64_t round = ++last_round_;
  sending_ = round;
  const Join join([this, on_success = std::move(on_success), round](const Result<void>& result) {
    if (sending_ != round) return;  // The partner has changed.
    sending_.reset();
    if (result) {
      on_success();
      return alarm_.ring_soon();
    }
    alarm_.ring_within(kRetry);
    // The coordinator finds another partner for one that stays silent.
    if (result.error().errnum == ETIMEDOUT || result.error().errnum == ENODATA) return;
    for (const Waiter& waiter : std::exchange(waiters_, {})) waiter.done(result);
  });
  for (pb::Replica& message : messages) {
    message.set_round(round);
    peers_.replicate(partner_.endpoint(), std::move(message), join.part());
  }
  join({});
}

}  // namespace warren

#include "partner_copier.h"

namespace warren {
namespace {

constexpr Duration kCopyDelay = 10ms;
constexpr Duration kRetry = 250ms;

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

PartnerCopier::PartnerCopier(Scheduler& scheduler, Stage& stage, Peers& peers)
    : stage_(stage), peers_(peers), alarm_(scheduler, [this] { advance(); }) {}

void PartnerCopier::set_partner(const pb::Source& partner) {
  if (partner.node() != partner_.node()) {
    pb::Replica forget;
    forget.set_start_over(true);
    if (partner_.node() != 0) peers_.replicate(partner_.endpoint(), forget, [](const auto&) {});
    cursor_ = {};
  }
  partner_ = partner;
  alarm_.ring_soon();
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

bool PartnerCopier::is_copied(const Waiter& waiter) const {
  const Segment* next = stage_.first_from(cursor_.segment);
  if (next == nullptr) return true;
  return waiter.target <=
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
    return partner_.node() == 0 || (!waiter.durably && is_copied(waiter));
  };
  for (const Waiter& waiter : take_waiters(is_done)) {
    waiter.done(waiter.durably ? Error{ENODEV} : Result<void>());
  }
  if (sending_ || partner_.node() == 0) return;

  const bool wants_sync = std::any_of(waiters_.begin(), waiters_.end(),
                                      [this](const Waiter& waiter) { return is_copied(waiter); });
  if (!wants_sync && freed_.empty()) return copy_more();
  pb::Replica message;
  message.set_sync(wants_sync);
  for (const SegmentId id : freed_) message.add_freed_segments(raw(id));
  send({message}, [this, count = freed_.size(), wants_sync] {
    freed_.erase(freed_.begin(), freed_.begin() + static_cast<ptrdiff_t>(count));
    const auto is_synced = [&](const Waiter& waiter) { return wants_sync && is_copied(waiter); };
    for (const Waiter& waiter : take_waiters(is_synced)) waiter.done({});
  });
}

// One segment's news at a time: its data, and then the slots and the header that vouch for it.
void PartnerCopier::copy_more() {
  const Segment* segment = stage_.first_from(cursor_.segment);
  if (segment != nullptr && segment->id() == cursor_.segment &&
      segment->data_end() == cursor_.data_end) {
    segment = stage_.first_from(successor(cursor_.segment));
  }
  if (segment == nullptr) return;
  const Cursor from =
      segment->id() == cursor_.segment ? cursor_ : Cursor{segment->id(), Segment::kHeaderSize, {}};
  const Size size = size_of(segment->memory());
  std::vector<pb::Replica> messages;
  add_patches(*segment, from.data_end, segment->data_end(), messages);
  add_patches(*segment, segment->slots_begin(), size - from.slots_size, messages);
  add_patches(*segment, {}, Segment::kHeaderSize, messages);
  send(std::move(messages), [this, to = Cursor{segment->id(), segment->data_end(),
                                               size - segment->slots_begin()}] { cursor_ = to; });
}

void PartnerCopier::send(std::vector<pb::Replica> messages, Task on_success) {
  sending_ = true;
  const Join join([this, on_success = std::move(on_success),
                   partner = partner_.node()](const Result<void>& result) {
    sending_ = false;
    if (partner != partner_.node()) return alarm_.ring_soon();
    if (result) {
      on_success();
      return alarm_.ring_soon();
    }
    alarm_.ring_within(kRetry);
    // The coordinator finds another partner for one that stays silent.
    if (result.error().errnum == ETIMEDOUT || result.error().errnum == ENODATA) return;
    for (const Waiter& waiter : std::exchange(waiters_, {})) waiter.done(result);
  });
  for (pb::Replica& message : messages)
    peers_.replicate(partner_.endpoint(), std::move(message), join.part());
  join({});
}

}  // namespace warren

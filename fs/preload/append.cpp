#include "append.h"

#include "fs/stage/records.h"

namespace warren::preload {
namespace {

using records::Tail;

constexpr size_t kAhead = 256;

// Not busy if the lane is closed, or another holds it.
Tail lock(MutableBytes lane) {
  for (Tail tail = records::tail_of(lane).load(); tail.open != 0 && tail.busy == 0;) {
    Tail locked = tail;
    locked.busy = 1;
    locked.disturbed = 0;
    if (records::tail_of(lane).compare_exchange_weak(tail, locked)) return locked;
  }
  return {};
}

// Committing unlocks the lane. It fails if the node has looked since the stamp was taken.
bool commit(MutableBytes lane, SegmentId id, Tail locked, const Ticket& ticket,
            records::Record record) {
  const std::atomic_ref tail = records::tail_of(lane);
  for (;;) {
    const Duration now = std::chrono::steady_clock::now().time_since_epoch();
    record.stamp = ticket.board->take_stamp(Stamp{now + ticket.board->clock_offset.load()}).stamp;
    // After the stamp, so that the node either collects this write or is seen to have said no.
    if (!ticket.holds()) break;
    records::put_slot(lane, id, locked.count, record);
    Tail found = locked;
    if (tail.compare_exchange_strong(found, records::after(locked, record))) return true;
    if (found.open == 0 || !tail.compare_exchange_strong(found, locked)) break;
  }
  records::erase_slot(lane, locked.count);
  return false;
}

}  // namespace

bool append(Mapping& lane, SegmentId id, const Ticket& ticket, Offset offset, Bytes data) {
  const MutableBytes memory = lane.memory();
  const Tail locked = lock(memory);
  if (locked.busy == 0) return false;
  if (records::current_id(memory) == id && records::room(memory, locked) >= size_of(data)) {
    const Size position = records::position_for(memory, locked, {offset, offset + size_of(data)});
    lane.touch(Size{locked.data_end}, position + size_of(data));
    if (commit(memory, id, locked, ticket,
               records::put_data(memory, position, ticket.file, offset, data))) {
      // The next write's atomic steps would have to wait for these lines.
      __builtin_prefetch(&memory[(position + size_of(data)).bytes] + kAhead, 1);
      __builtin_prefetch(&memory.back() - (records::kSlotSize * locked.count).bytes - kAhead, 1);
      if (ticket.permit->view != 0) ticket.permit->view = 0;
      return true;
    }
  }
  records::change_tail(memory, [](Tail& tail) { tail.busy = 0; });
  return false;
}

}  // namespace warren::preload

#pragma once

#include "mappings.h"

namespace warren::preload {

// A thread's copy of a permit.
struct Ticket {
  Board* board = nullptr;
  Permit* permit = nullptr;
  uint64_t key = 0;
  FileId file{};

  bool holds() const { return permit != nullptr && permit->key == key && !board->is_orphaned(); }
};

// Adds one record to a lane. False, with nothing written, if the lane is closed, busy or too full,
// or if the ticket has stopped holding.
bool append(Mapping& lane, SegmentId id, const Ticket& ticket, Offset offset, Bytes data);

}  // namespace warren::preload

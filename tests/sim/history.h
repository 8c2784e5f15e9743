#pragma once

#include <deque>
#include <vector>

#include "warren/result.h"
#include "warren/units.h"

namespace warren::sim {

// Orders the beginnings and ends of all calls. No two are equal.
using Tick = uint64_t;
constexpr Tick kNever = UINT64_MAX;

// The bytes of the write that began at `write`. None is zero.
Bytes pattern(Tick write, Range range);

// One call that changed a file's contents, or may have.
struct Change {
  enum class Kind { write, resize, punch, extend };
  Kind kind;
  Range range;  // For a resize, what it cuts off. For an extension, empty and at the new end.
  Tick begin = 0;
  Tick end = kNever;
  bool succeeded = false;
  Tick settled = kNever;  // When it was closed or synced.
};

// Which changes an observer must see, unless a later one hides them.
struct Owed {
  Tick ended_before = 0;
  Tick settled_by = 0;

  bool includes(const Change& change) const {
    return change.succeeded && (change.end < ended_before || change.settled <= settled_by);
  }
};

// What was read from a file.
struct Sight {
  Offset offset;
  Bytes bytes;
  bool at_end = false;  // The file has nothing after these bytes.
};

// All changes to one file. Each byte may show any change to it that has begun, unless that ended
// before the beginning of one that is owed. So may the size.
class History {
 public:
  History() { changes_.push_back({Change::Kind::resize, kWholeFile, 0, 0, true, 0}); }

  Change& add(Change::Kind kind, Range range, Tick begin) {
    return changes_.emplace_back(Change{kind, range, begin});
  }
  void settle(Tick ended_before, Tick at);

  // The beginning of the latest change that the sight proves, or why nothing explains it.
  Result<Tick> explain(const Sight& sight, Owed owed) const;
  Result<Tick> explain_size(Offset size, Owed owed) const;
  bool may_be_empty(Owed owed) const { return static_cast<bool>(explain_size({}, owed)); }

 private:
  // The changes that may be the last of those that `matters` picks, oldest first.
  template <class Matters>
  std::vector<const Change*> candidates(Owed owed, Matters matters) const;
  Result<Tick> explain_bytes(const Sight& sight, Owed owed) const;
  Result<Tick> explain_extent(Offset byte, bool exists, Owed owed) const;

  std::deque<Change> changes_;
};

}  // namespace warren::sim

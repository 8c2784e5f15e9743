#pragma once

#include <absl/container/btree_map.h>
#include <absl/functional/function_ref.h>

#include <optional>
#include <vector>

#include "warren/units.h"

namespace warren {

// Bytes of a file that one write left in one node's stage, or a hole that was punched.
struct Extent {
  Range range;
  NodeId node{};
  Address address;
  Stamp stamp;

  bool is_hole() const { return node == NodeId{}; }
  Extent clip(Range window) const {
    const Range part = range.clip(window);
    return {part, node, is_hole() ? address : address + (part.begin - range.begin), stamp};
  }
  friend bool operator==(const Extent&, const Extent&) = default;
};

// Disjoint extents in file order. Where writes overlap the later stamp wins, whichever is
// inserted first.
class ExtentMap {
 public:
  // Told of each piece that leaves the map or never enters it.
  using Dropped = absl::FunctionRef<void(const Extent&)>;

  void insert(const Extent& extent, Dropped dropped);
  // Removes what lies in `range` and is stamped no later than `through`.
  void erase(Range range, Stamp through, Dropped dropped);
  // Visits the extents in `range`, clipped to it, while the visitor returns true.
  void visit(Range range, absl::FunctionRef<bool(const Extent&)> visitor) const;
  std::vector<Extent> within(Range range) const;
  std::optional<Extent> first_from(Offset offset) const;
  // Visits the chunks that have extents, with the node of the first. A long hole counts only where
  // it begins and ends.
  void visit_chunks(Size chunk, absl::FunctionRef<void(Offset, NodeId)> visitor) const;
  // Of the last extent, unless that is a hole.
  Offset data_end() const;

  bool empty() const { return by_end_.empty(); }
  size_t count() const { return by_end_.size(); }

 private:
  // With its key, 32 bytes. A job can hold tens of millions of these.
  struct Stored {
    uint64_t address;  // Of a hole, which may be of any length, where it begins.
    int64_t stamp;
    uint32_t length;  // Data lies within one segment.
    NodeId node;
  };
  using Tree = absl::btree_map<Offset, Stored>;

  static Extent unpack(const Tree::value_type& entry);
  Tree::iterator put(Tree::iterator hint, const Extent& extent);

  Tree by_end_;
};

}  // namespace warren

#pragma once

#include <span>
#include <vector>

#include "warren/extent_map.h"

namespace warren {

// The extents that one node is to write to global. No page is in two shares.
struct Share {
  NodeId owner{};
  std::vector<Extent> extents;
  Size bytes;
  uint64_t contested_pages = 0;
};

struct Ownership {
  std::vector<Share> shares;
  uint64_t contested_pages = 0;
};

// Gives each page of a chunk's extents, which are in file order, one owner. `holder` maps an
// extent's node to the one that has its bytes. `volunteer` takes the holes. Where nodes interleave
// finely, one of them takes the whole chunk.
Ownership assign_pages(std::span<const Extent> extents, Size page, NodeId volunteer,
                       absl::FunctionRef<NodeId(NodeId)> holder);

}  // namespace warren

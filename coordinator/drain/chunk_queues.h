#pragma once

#include <absl/container/btree_map.h>
#include <absl/container/btree_set.h>
#include <absl/container/node_hash_map.h>

#include <optional>

#include "warren/units.h"

namespace warren {

// The chunks that each node might drain next. Bodies come in the order of their rank, and a body's
// chunks in sweeps through the file, so that one that is rewritten all the time starves no other.
class ChunkQueues {
 public:
  using Rank = StepId;  // The body's first commit.

  struct Item {
    BodyId body;
    Offset chunk;
  };

  void push(NodeId node, BodyId body, Rank rank, Offset chunk);
  void set_rank(BodyId body, Rank rank);
  void erase(BodyId body);

  // Of what `pop` would return, if anything.
  std::optional<Rank> next_rank(NodeId node) const;
  Item pop(NodeId node);

 private:
  struct Sweep {
    absl::btree_set<Offset> chunks;
    Offset cursor;
  };
  struct Queued {
    Rank rank{};
    absl::btree_map<NodeId, Sweep> sweeps;
  };

  absl::node_hash_map<BodyId, Queued> bodies_;
  absl::node_hash_map<NodeId, absl::btree_set<std::pair<Rank, BodyId>>> nodes_;
};

}  // namespace warren

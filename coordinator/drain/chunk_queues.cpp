#include "chunk_queues.h"

#include "warren/lookup.h"

namespace warren {

void ChunkQueues::push(NodeId node, BodyId body, Rank rank, Offset chunk) {
  set_rank(body, rank);
  Queued& queued = bodies_[body];
  queued.rank = rank;
  queued.sweeps[node].chunks.insert(chunk);
  nodes_[node].emplace(rank, body);
}

void ChunkQueues::set_rank(BodyId body, Rank rank) {
  Queued* queued = lookup(bodies_, body);
  if (queued == nullptr || queued->rank == rank) return;
  for (const auto& [node, sweep] : queued->sweeps) {
    nodes_[node].erase({queued->rank, body});
    nodes_[node].emplace(rank, body);
  }
  queued->rank = rank;
}

void ChunkQueues::erase(BodyId body) {
  const Queued* queued = lookup(bodies_, body);
  if (queued == nullptr) return;
  for (const auto& [node, sweep] : queued->sweeps) nodes_[node].erase({queued->rank, body});
  bodies_.erase(body);
}

std::optional<ChunkQueues::Rank> ChunkQueues::next_rank(NodeId node) const {
  const auto* queue = lookup(nodes_, node);
  if (queue == nullptr || queue->empty()) return std::nullopt;
  return queue->begin()->first;
}

ChunkQueues::Item ChunkQueues::pop(NodeId node) {
  auto& queue = nodes_.at(node);
  const BodyId body = queue.begin()->second;
  Queued& queued = bodies_.at(body);
  Sweep& sweep = queued.sweeps.at(node);
  auto next = sweep.chunks.upper_bound(sweep.cursor);
  if (next == sweep.chunks.end() || sweep.cursor == Offset{}) next = sweep.chunks.begin();
  const Offset chunk = *next;
  sweep.cursor = chunk + Size{1};
  sweep.chunks.erase(next);
  if (sweep.chunks.empty()) {
    queue.erase(queue.begin());
    queued.sweeps.erase(node);
    if (queued.sweeps.empty()) bodies_.erase(body);
  }
  return {body, chunk};
}

}  // namespace warren

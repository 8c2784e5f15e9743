#include "state.h"

namespace warren {
namespace {

uint64_t blocks_for(Size size) {
  constexpr uint64_t kBlock = 512;
  return (size.bytes + kBlock - 1) / kBlock;
}

}  // namespace

void State::retain(const Extent& extent) {
  if (extent.is_hole()) return;
  Member& member = members_.at(extent.node);
  member.backlog += extent.range.length();
  member.backlog_by_second[extent.stamp.time_since_epoch() / 1s] += extent.range.length();
  member.live_segments[segment_of(extent.address)] += extent.range.length();
}

void State::release(const Extent& extent) {
  if (extent.is_hole()) return;
  Member& member = members_.at(extent.node);
  const SegmentId segment = segment_of(extent.address);
  member.backlog -= extent.range.length();
  const int64_t second = extent.stamp.time_since_epoch() / 1s;
  if ((member.backlog_by_second[second] -= extent.range.length()) == Size{})
    member.backlog_by_second.erase(second);
  if ((member.live_segments.at(segment) -= extent.range.length()) == Size{}) {
    member.live_segments.erase(segment);
    changes_.emptied_segments.emplace_back(extent.node, segment);
  }
}

Body& State::body_of(FileId file) {
  const Inode& inode = inodes_.at(file);
  const auto [entry, is_new] = bodies_.try_emplace(inode.body);
  Body& body = entry->second;
  if (is_new) {
    body.file = file;
    body.identity = inode.identity;
    body.layers.emplace_back().size = Offset{inode.attr.size()};
  }
  return body;
}

void State::start_hidden_body(FileId file, BodyId id) {
  job_.set_last_id(std::max(job_.last_id(), raw(id)));
  inodes_.at(file).body = id;
  Body& body = bodies_[id];
  body.file = file;
  body.hidden = true;
  body.layers.emplace_back().since = stamp_;
}

void State::add_extent(Inode& inode, Body& body, const Extent& extent) {
  auto layer = std::prev(body.layers.end());
  while (layer != body.layers.begin() && extent.stamp <= std::prev(layer)->until) --layer;
  retain(extent);
  layer->extents.insert(extent, [this](const Extent& hidden) { release(hidden); });
  if (!layer->is_changed()) layer->since = extent.stamp;

  if (layer == body.layers.begin()) {
    // Only a hole spans chunks, and the drain finds its own way from one end to the other.
    for (const Offset at : {extent.range.begin, extent.range.end - Size{1}}) {
      const Changes::Arrival arrival{inode.body, extent.node, at.floor(kChunkSize)};
      auto& arrivals = changes_.arrivals;
      if (arrivals.empty() || arrivals.back() != arrival) arrivals.push_back(arrival);
    }
  }
  if (extent.is_hole()) return;
  // Too many is harmless. Too few would tell tar and cp that there are holes where there is data.
  inode.attr.set_blocks(inode.attr.blocks() + blocks_for(extent.range.length()));
  Offset end = extent.range.end;
  layer->size = std::max(layer->size, end);
  while (++layer != body.layers.end()) {
    end = std::min(end, layer->cap.value_or(kMaxOffset));
    layer->size = std::max(layer->size, end);
  }
}

void State::note_write(Inode& inode, Stamp stamp) {
  touch(inode, stamp);
  if (stamp > inode.mtime_set_at) inode.attr.set_mtime(inode.attr.ctime());
  inode.attr.set_size(bodies_.at(inode.body).layers.back().size.bytes);
  inode.attr.set_blocks(std::min(inode.attr.blocks(), blocks_for({inode.attr.size()})));
}

void State::on(const pb::Reported& event) {
  const NodeId node{event.node()};
  Member& member = members_.at(node);
  const Stamp known = member.reported_through;
  for (const pb::Written& written : event.written()) {
    const FileId file{written.file()};
    Inode* inode = lookup(inodes_, file);
    Stamp latest;
    for (Extent extent : decode(written.extents())) {
      if (extent.stamp <= known) continue;  // A repeat, after a restart.
      extent.node = node;
      latest = std::max(latest, extent.stamp);
      member.last_segment = std::max(member.last_segment, segment_of(extent.address));
      if (inode == nullptr || !inode->is_regular()) continue;
      Body& body = body_of(file);
      for (Offset at = extent.range.begin; at < extent.range.end;) {
        const Offset next = at.floor(kChunkSize) + kChunkSize;
        add_extent(*inode, body, extent.clip({at, next}));
        at = next;
      }
    }
    member.reported_through = std::max(member.reported_through, latest);
    job_.set_clock(std::max(job_.clock(), raw(latest)));
    if (inode != nullptr && inode->is_regular() && latest != Stamp{}) note_write(*inode, latest);
  }
}

void State::on(const pb::Punched& event) {
  const FileId file{event.file()};
  Inode& inode = inodes_.at(file);
  const Extent hole{{Offset{event.begin()}, Offset{event.end()}}, {}, {}, stamp_};
  Body& body = body_of(file);
  add_extent(inode, body, hole);
  // The hole may hide the undrained write that gave the file its size.
  body.layers.back().resized = true;
  note_write(inode, stamp_);
}

// With one writer, extents arrive in the order of their stamps, and none can be late.
void State::cut(Body& body, bool contended) {
  Layer& last = body.layers.back();
  last.until = contended ? stamp_ : Stamp{};
  latest_cut_ = std::max(latest_cut_, last.until);
  body.layers.emplace_back().size = last.size;
}

void State::on(const pb::Resized& event) {
  const FileId file{event.file()};
  Inode& inode = inodes_.at(file);
  const Offset size{event.size()};
  if (event.new_body() != 0) {
    const BodyId old = inode.body;
    start_hidden_body(file, BodyId{event.new_body()});
    bodies_.at(inode.body).over_empty = event.over_empty();
    drop_uncommitted_layers(old);
  } else {
    Body& body = body_of(file);
    if (event.contended()) cut(body, true);
    Layer& layer = body.layers.back();
    if (event.contended() || size < layer.size) {
      layer.extents.erase({size, kMaxOffset}, Stamp::max(),
                          [this](const Extent& extent) { release(extent); });
      layer.cap = std::min(size, layer.cap.value_or(kMaxOffset));
      layer.capped_at = stamp_;
    }
    layer.size = size;
    layer.resized = true;
    if (!layer.is_changed()) layer.since = stamp_;
    changes_.to_review.push_back(inode.body);
  }
  note_write(inode, stamp_);
}

void State::on(const pb::Drained& event) {
  const BodyId id{event.body()};
  Body& body = bodies_.at(id);
  Layer& layer = body.layers.front();
  if (event.has_identity()) body.identity = event.identity();
  if (!event.truncated()) {
    const auto& skipped = event.skipped_nodes();
    std::vector<Extent> remaining;
    layer.extents.erase({Offset{event.begin()}, Offset{event.end()}}, stamp_from(event.through()),
                        [&](const Extent& extent) {
                          const bool stays =
                              std::count(skipped.begin(), skipped.end(), raw(extent.node)) > 0;
                          stays ? remaining.push_back(extent) : release(extent);
                        });
    for (const Extent& extent : remaining) layer.extents.insert(extent, [](const Extent&) {});
  } else if (raw(layer.capped_at) == event.through()) {
    layer.cap.reset();
  }
  job_.set_contested_pages(job_.contested_pages() + event.contested_pages());
  for (const auto& [node, bytes] : event.bytes_by_owner()) {
    members_.at(NodeId{node}).drained += Size{bytes};
  }
  for (const auto& [node, pages] : event.contested_by_owner())
    members_.at(NodeId{node}).contested_pages += pages;
  changes_.to_review.push_back(id);
}

void State::on_layer_finished(BodyId id) {
  Body& body = bodies_.at(id);
  require_sense(body.layers.size() > 1);
  const bool resized = body.layers.front().resized;
  body.layers.pop_front();
  body.layers.front().resized = body.layers.front().resized || resized;
  changes_.to_rescan.push_back(id);
}

// An outsider replaced or removed the file that the job was changing in place. The changes drain
// into a file of their own, which is then published beside the outsider's.
void State::on_displaced(BodyId id) {
  Body& body = bodies_.at(id);
  body.hidden = body.displaced = true;
  body.identity.reset();
  body.layers.front().resized = true;
  changes_.to_rescan.push_back(id);
}

void State::on(const pb::Abandoned& event) {
  const BodyId id{event.body()};
  auto& layers = bodies_.at(id).layers;
  require(event.layer() < layers.size(), EBADMSG);
  const auto layer = std::next(layers.begin(), event.layer());
  for (const Extent& lost : decode(event.extents())) {
    layer->extents.erase(lost.range, lost.stamp, [this](const Extent& extent) { release(extent); });
  }
  layer->resized = true;
  bodies_.at(id).hidden ? void(bodies_.at(id).displaced = true) : on_displaced(id);
  changes_.to_rescan.push_back(id);
}

// Stamps decide between overlapping extents, so the smaller map can go into the larger.
void State::merge_with_next(BodyId id, std::list<Layer>::iterator layer) {
  Body& body = bodies_.at(id);
  const auto next = std::next(layer);
  if (layer == body.layers.begin()) {
    next->extents.visit_chunks(kChunkSize, [&](Offset chunk, NodeId node) {
      changes_.arrivals.push_back({id, node, chunk});
    });
  }
  if (layer->extents.count() < next->extents.count()) std::swap(layer->extents, next->extents);
  next->extents.visit(kWholeFile, [&](const Extent& extent) {
    layer->extents.insert(extent, [this](const Extent& hidden) { release(hidden); });
    return true;
  });
  layer->size = next->size;
  layer->resized = layer->resized || next->resized;
  if (!layer->is_changed()) layer->since = next->since;
  layer->until = next->until;
  layer->commit = next->commit;
  body.layers.erase(next);
}

// For when nobody can ever read them.
void State::drop_uncommitted_layers(BodyId id) {
  Body* body = lookup(bodies_, id);
  if (body == nullptr) return;
  auto& layers = body->layers;
  for (; !layers.empty() && layers.back().commit == StepId{}; layers.pop_back()) {
    layers.back().extents.visit(kWholeFile, [this](const Extent& extent) {
      release(extent);
      return true;
    });
  }
  changes_.to_review.push_back(id);
  const Inode& inode = inodes_.at(body->file);
  if (inode.body == id) {
    layers.emplace_back().size = Offset{inode.attr.size()};
  } else if (layers.empty()) {
    drop_body(id);
  }
}

void State::drop_body(BodyId id) {
  const Body& body = bodies_.at(id);
  if (body.hidden && body.identity) changes_.dropped_hidden.push_back(id);
  changes_.to_review.push_back(id);
  bodies_.erase(id);
}

}  // namespace warren

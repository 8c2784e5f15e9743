#include "warren/extent_map.h"

namespace warren {

Extent ExtentMap::unpack(const Tree::value_type& entry) {
  const Stored& stored = entry.second;
  const Offset end = entry.first;
  const Stamp stamp = stamp_from(stored.stamp);
  if (stored.node == NodeId{}) return {{Offset{stored.address}, end}, {}, {}, stamp};
  return {{end - Size{stored.length}, end}, stored.node, Address{stored.address}, stamp};
}

ExtentMap::Tree::iterator ExtentMap::put(Tree::iterator hint, const Extent& extent) {
  const Stored stored{extent.is_hole() ? extent.range.begin.bytes : extent.address.bytes,
                      raw(extent.stamp), static_cast<uint32_t>(extent.range.length().bytes),
                      extent.node};
  return by_end_.emplace_hint(hint, extent.range.end, stored);
}

void ExtentMap::insert(const Extent& extent, Dropped dropped) {
  if (extent.range.empty()) return;
  auto next = by_end_.upper_bound(extent.range.begin);
  if (next == by_end_.end() || unpack(*next).range.begin >= extent.range.end) {
    put(next, extent);
    return;
  }
  erase(extent.range, extent.stamp, dropped);
  // What is left in the range is newer, so the extent only fills the gaps.
  Offset at = extent.range.begin;
  for (const Extent& newer : within(extent.range)) {
    if (at < newer.range.begin) put(by_end_.end(), extent.clip({at, newer.range.begin}));
    dropped(extent.clip(newer.range));
    at = newer.range.end;
  }
  if (at < extent.range.end) put(by_end_.end(), extent.clip({at, extent.range.end}));
}

void ExtentMap::erase(Range range, Stamp through, Dropped dropped) {
  if (range.empty()) return;
  for (auto it = by_end_.upper_bound(range.begin); it != by_end_.end();) {
    const Extent old = unpack(*it);
    if (old.range.begin >= range.end) break;
    if (old.stamp > through) {
      ++it;
      continue;
    }
    dropped(old.clip(range));
    it = by_end_.erase(it);
    if (old.range.begin < range.begin) it = ++put(it, old.clip({Offset{}, range.begin}));
    if (old.range.end > range.end) it = put(it, old.clip({range.end, kMaxOffset}));
  }
}

void ExtentMap::visit(Range range, absl::FunctionRef<bool(const Extent&)> visitor) const {
  if (range.empty()) return;
  for (auto it = by_end_.upper_bound(range.begin); it != by_end_.end(); ++it) {
    const Extent extent = unpack(*it);
    if (extent.range.begin >= range.end || !visitor(extent.clip(range))) return;
  }
}

std::vector<Extent> ExtentMap::within(Range range) const {
  std::vector<Extent> extents;
  visit(range, [&](const Extent& extent) {
    extents.push_back(extent);
    return true;
  });
  return extents;
}

void ExtentMap::visit_chunks(Size chunk, absl::FunctionRef<void(Offset, NodeId)> visitor) const {
  for (auto at = first_from({}); at;) {
    const Offset begin = at->range.begin.floor(chunk);
    visitor(begin, at->node);
    at = first_from(std::max(begin + chunk, at->range.end.floor(chunk)));
  }
}

Offset ExtentMap::data_end() const {
  return by_end_.empty() || unpack(*by_end_.rbegin()).is_hole() ? Offset{}
                                                                : by_end_.rbegin()->first;
}

std::optional<Extent> ExtentMap::first_from(Offset offset) const {
  const auto it = by_end_.upper_bound(offset);
  if (it == by_end_.end()) return std::nullopt;
  return unpack(*it).clip({offset, kMaxOffset});
}

}  // namespace warren

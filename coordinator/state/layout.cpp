#include "layout.h"

#include "placement.h"

namespace warren {
namespace {

constexpr size_t kExtentsPerLayout = 2048;

}  // namespace

pb::Layout layout_of(const State& state, const JobPaths& paths, FileId file, Range range) {
  const Inode& inode = state.inode(file);
  const Body* body = state.find(inode.body);
  const auto ignore = [](const Extent&) {};
  ExtentMap merged;
  Offset backed_until = kMaxOffset;
  static const std::list<Layer> kNoLayers;
  for (const Layer& layer : body != nullptr ? body->layers : kNoLayers) {
    if (layer.cap) {
      backed_until = std::min(backed_until, *layer.cap);
      merged.erase({*layer.cap, kMaxOffset}, Stamp::max(), ignore);
    }
    size_t count = 0;
    layer.extents.visit(range, [&](const Extent& extent) {
      merged.insert(extent, ignore);
      if (++count == kExtentsPerLayout) range.end = extent.range.end;
      return count < kExtentsPerLayout;
    });
  }
  std::vector<Extent> extents = merged.within(range);
  if (extents.size() > kExtentsPerLayout) {
    extents.resize(kExtentsPerLayout);
    range.end = extents.back().range.end;
  }

  pb::Layout layout;
  layout.set_begin(range.begin.bytes);
  layout.set_end(range.end.bytes);
  layout.set_size(inode.attr.size());
  layout.set_untouched(body == nullptr && !inode.touched);
  encode(extents, *layout.mutable_extents());
  add_sources(state, extents, *layout.mutable_sources());
  if (body != nullptr ? body->identity.has_value() : inode.identity.has_value()) {
    *layout.mutable_backing() = Placement(state, paths).backing(file, inode.body, body);
    layout.set_backed_until(backed_until.bytes);
  }
  return layout;
}

}  // namespace warren

#include "close_overlaps.h"

#include <spdlog/spdlog.h>

#include "warren/lookup.h"
#include "warren/text.h"

namespace warren {
namespace {

// A part of another node's extent that overlaps this one, and is stamped within `error` of it.
std::optional<Extent> find_rival(const Body& body, const Extent& extent, NodeId node,
                                 Duration error) {
  std::optional<Extent> rival;
  for (const Layer& layer : body.layers) {
    layer.extents.visit(extent.range, [&](const Extent& other) {
      if (!other.is_hole() && other.node != node && abs(other.stamp - extent.stamp) <= error)
        rival = other;
      return !rival;
    });
  }
  return rival;
}

}  // namespace

void CloseOverlaps::check(NodeId node, const pb::Written& written,
                          std::span<const Extent> extents) {
  const FileId file{written.file()};
  if (!job_.state.openers(file).writes(node)) return;
  Watch* watch = written.clock_error() > 0 ? &files_[file] : lookup(files_, file);
  if (watch == nullptr || watch->reported) return;
  watch->clock_error = std::max(watch->clock_error, Duration(written.clock_error()));
  const Body& body = *job_.state.find(job_.state.inode(file).body);
  for (const Extent& extent : extents) {
    const auto rival = find_rival(body, extent, node, watch->clock_error);
    if (!rival) continue;
    watch->reported = true;
    const std::string note = fmt::format(
        "{} and {} wrote bytes {}-{} of {} at times too close for --preload to tell apart, so the "
        "earlier write may have won; if the order matters, run without --preload",
        job_.sessions.name_of(rival->node), job_.sessions.name_of(node), rival->range.begin.bytes,
        rival->range.end.bytes - 1, quote(job_.state.display_path(file)));
    spdlog::warn("{}", note);
    return job_.ledger.record_with([&](pb::Event& event) { event.set_noted(note); });
  }
}

void CloseOverlaps::on_released(FileId file) {
  if (job_.state.openers(file).writing_nodes == 0) files_.erase(file);
}

}  // namespace warren

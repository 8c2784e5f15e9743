#include "losses.h"

#include <fmt/format.h>

#include "warren/text.h"

namespace warren {

ReplaySorter::Unplaced ReplaySorter::take_unplaced(const State& state, pb::Reported& reported) {
  const NodeId node{reported.node()};
  const Stamp known = state.member(node).reported_through;
  for (const pb::Written& written : reported.written()) {
    if (state.openers(FileId{written.file()}).writes(node)) continue;
    for (const Extent& extent : decode(written.extents())) {
      if (extent.stamp > known) cut_ = std::min(cut_, extent.stamp);
    }
  }
  Unplaced unplaced;
  if (cut_ == Stamp::max()) return unplaced;
  for (pb::Written& written : *reported.mutable_written()) {
    std::vector<Extent> placed;
    for (Extent extent : decode(written.extents())) {
      extent.node = node;
      const bool has_place = extent.stamp < cut_ || extent.stamp <= known;
      (has_place ? placed : unplaced[FileId{written.file()}]).push_back(extent);
    }
    written.clear_extents();
    encode(placed, *written.mutable_extents());
  }
  return unplaced;
}

std::string describe_file(const State& state, FileId file) {
  return state.find(file) != nullptr ? state.display_path(file)
                                     : fmt::format("unnamed-{}", raw(file));
}

void describe_losses(const State& state, const std::string& file, std::span<const Extent> extents,
                     Losses& losses) {
  for (size_t first = 0, next = 1; first < extents.size(); first = next++) {
    Range run = extents[first].range;
    for (; next < extents.size() && extents[next].node == extents[first].node &&
           extents[next].range.begin == run.end;
         ++next) {
      run.end = extents[next].range.end;
    }
    losses.push_back(fmt::format("{} bytes {}-{} (node {})", quote(file), run.begin.bytes,
                                 run.end.bytes - 1,
                                 quote(state.member(extents[first].node).profile.name())));
  }
}

LostData find_lost_data(const State& state, const FindMissing& find_missing) {
  std::vector<std::pair<StepId, BodyId>> oldest_first;
  for (const auto& [id, body] : state.bodies()) oldest_first.emplace_back(body.first_commit(), id);
  std::sort(oldest_first.begin(), oldest_first.end());
  LostData lost;
  for (const auto& [commit, id] : oldest_first) {
    const Body& body = *state.find(id);
    uint32_t index = 0;
    for (const Layer& layer : body.layers) {
      std::vector<Extent> gone;
      layer.extents.visit(kWholeFile, [&](const Extent& extent) {
        for (const Extent& part : extent.is_hole() ? std::vector<Extent>{} : find_missing(extent))
          gone.push_back(part);
        return true;
      });
      if (!gone.empty()) {
        pb::Abandoned& abandoned = lost.layers.emplace_back();
        abandoned.set_body(raw(id));
        abandoned.set_layer(index);
        encode(gone, *abandoned.mutable_extents());
      }
      // A file that was deleted before it was ever closed is no loss.
      if (layer.commit != StepId{} || state.inode(body.file).attr.nlink() > 0) {
        describe_losses(state, state.display_path(body.file), gone, lost.descriptions);
      }
      ++index;
    }
  }
  return lost;
}

}  // namespace warren

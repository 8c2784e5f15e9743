#include "ownership.h"

#include <cmath>
#include <numbers>

#include "warren/protocol.h"

namespace warren {
namespace {

// Below this run length, moving the bytes to one owner costs less than writing each run by itself.
constexpr Size kShortRun = 16_KiB;

struct Survey {
  Size bytes;
  uint64_t runs = 0;
  uint64_t contested_pages = 0;
};

Survey survey(std::span<const Extent> extents, Size page) {
  Survey found;
  const Extent* previous = nullptr;
  std::optional<Offset> last_contested;
  for (const Extent& extent : extents) {
    if (extent.is_hole()) continue;
    found.bytes += extent.range.length();
    if (previous == nullptr || previous->node != extent.node) {
      ++found.runs;
      const Offset first_page = extent.range.begin.floor(page);
      if (previous != nullptr && previous->range.end > first_page && last_contested != first_page) {
        ++found.contested_pages;
        last_contested = first_page;
      }
    }
    previous = &extent;
  }
  return found;
}

// Spreads consecutive chunks over their writers, in proportion to what each wrote.
NodeId pick_writer(std::span<const Extent> extents, Size total) {
  constexpr double kGoldenRatio = std::numbers::phi;
  const uint64_t chunk = extents.front().range.begin.bytes / kChunkSize.bytes;
  const double fraction = std::fmod(static_cast<double>(chunk) * kGoldenRatio, 1);
  absl::btree_map<NodeId, Size> written;
  for (const Extent& extent : extents) {
    if (!extent.is_hole()) written[extent.node] += extent.range.length();
  }
  Size passed;
  for (const auto& [node, bytes] : written) {
    passed += bytes;
    if (static_cast<double>(passed.bytes) > fraction * static_cast<double>(total.bytes))
      return node;
  }
  return written.rbegin()->first;
}

void give(std::vector<Share>& shares, NodeId owner, const Extent& extent) {
  if (extent.range.empty()) return;
  auto share = std::find_if(shares.begin(), shares.end(),
                            [&](const Share& candidate) { return candidate.owner == owner; });
  if (share == shares.end()) share = shares.insert(share, {owner, {}, {}});
  share->extents.push_back(extent);
  if (!extent.is_hole()) share->bytes += extent.range.length();
}

}  // namespace

Ownership assign_pages(std::span<const Extent> extents, Size page, NodeId volunteer,
                       absl::FunctionRef<NodeId(NodeId)> holder) {
  const Survey found = survey(extents, page);
  const bool finely_interleaved = found.runs > 1 && found.bytes < kShortRun * found.runs;
  if (finely_interleaved) volunteer = holder(pick_writer(extents, found.bytes));
  Ownership ownership{{}, found.contested_pages};
  // A page belongs to the node with the first bytes in it, so that it extends that node's run.
  NodeId owner{};
  Offset owned_until;
  for (const Extent& extent : extents) {
    give(ownership.shares, owner, extent.clip({Offset{}, owned_until}));
    if (extent.range.end <= owned_until) continue;
    owner = finely_interleaved || extent.is_hole() ? volunteer : holder(extent.node);
    give(ownership.shares, owner, extent.clip({owned_until, kMaxOffset}));
    owned_until = extent.range.end.ceil(page);
  }
  return ownership;
}

}  // namespace warren

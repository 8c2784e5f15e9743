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

void give(std::vector<Share>& shares, NodeId owner, const Extent& extent, Range window) {
  const Extent part = extent.clip(window);
  auto share = std::find_if(shares.begin(), shares.end(),
                            [&](const Share& candidate) { return candidate.owner == owner; });
  if (share == shares.end()) share = shares.insert(share, {owner, {}, {}});
  const bool continues = part.range.begin > extent.range.begin && !share->extents.empty() &&
                         share->extents.back().range.end == part.range.begin;
  continues ? void(share->extents.back().range.end = part.range.end)
            : share->extents.push_back(part);
  if (!part.is_hole()) share->bytes += part.range.length();
}

}  // namespace

Ownership assign_pages(std::span<const Extent> extents, Size page, NodeId volunteer,
                       absl::FunctionRef<NodeId(NodeId)> holder) {
  const Survey found = survey(extents, page);
  const bool finely_interleaved = found.runs > 1 && found.bytes < kShortRun * found.runs;
  if (finely_interleaved) volunteer = holder(pick_writer(extents, found.bytes));
  Ownership ownership{{}, found.contested_pages};
  Offset owned_until;
  for (size_t i = 0; i < extents.size();) {
    const Extent rest = extents[i].clip({owned_until, kMaxOffset});
    const auto owner_of = [&](const Extent& extent) {
      return finely_interleaved || extent.is_hole() ? volunteer : holder(extent.node);
    };
    // Pages that nobody else has a part in.
    if (const Offset whole = rest.range.end.floor(page); whole > rest.range.begin.floor(page)) {
      give(ownership.shares, owner_of(rest), extents[i], {owned_until, whole});
      owned_until = whole;
      if (whole == rest.range.end) ++i;
      continue;
    }
    // A contested page goes to its longest part, so that the fewest bytes are fetched.
    const Range shared{rest.range.begin, rest.range.begin.floor(page) + page};
    size_t end = i;
    Extent longest = rest;
    for (; end < extents.size() && extents[end].range.begin < shared.end; ++end) {
      const Extent part = extents[end].clip(shared);
      if (part.range.length() > longest.range.length()) longest = part;
    }
    for (; i < end; ++i) give(ownership.shares, owner_of(longest), extents[i], shared);
    if (extents[i - 1].range.end > shared.end) --i;
    owned_until = shared.end;
  }
  for (Share& share : ownership.shares) {
    share.contested_pages = ownership.shares.size() == 1
                                ? found.contested_pages
                                : survey(share.extents, page).contested_pages;
  }
  return ownership;
}

}  // namespace warren

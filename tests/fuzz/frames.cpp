#include "frames.h"

#include <absl/strings/str_split.h>

#include "warren/protocol.h"

namespace warren::fuzz {
namespace {

constexpr std::string_view kSeparator = "\xfe|\xfe";
constexpr size_t kMostFrames = 100;

}  // namespace

std::vector<Frame> split_frames(Bytes input, uint8_t kinds) {
  std::vector<Frame> frames;
  for (const absl::string_view piece : absl::StrSplit(absl::string_view(input.data(), input.size()),
                                                      std::string(kSeparator), absl::SkipEmpty())) {
    if (frames.size() == kMostFrames) break;
    frames.push_back({static_cast<uint8_t>(static_cast<uint8_t>(piece[0]) % kinds),
                      std::string(piece.substr(1))});
  }
  return frames;
}

std::string frame(uint8_t kind, std::string_view bytes) {
  return static_cast<char>(kind) + std::string(bytes) + std::string(kSeparator);
}

pb::Extents sample_extents(uint32_t node, uint64_t begin, uint64_t end, int64_t stamp) {
  const Extent extent{{Offset{begin}, Offset{end}},
                      NodeId{node},
                      address_in(SegmentId{1}, 4_KiB),
                      stamp_from(stamp)};
  pb::Extents extents;
  encode({&extent, 1}, extents);
  return extents;
}

}  // namespace warren::fuzz

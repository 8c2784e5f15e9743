#pragma once

#include <initializer_list>
#include <string>
#include <vector>

#include "types.pb.h"
#include "warren/extent_map.h"

// An input is a series of frames: a kind, then bytes up to a separator. With no lengths to keep in
// step, a mutation can grow one frame without garbling the rest.
namespace warren::fuzz {

struct Frame {
  uint8_t kind;
  std::string bytes;
};

std::vector<Frame> split_frames(Bytes input, uint8_t kinds);

std::string frame(uint8_t kind, std::string_view bytes = {});

// A frame with the message that `fill` describes.
template <class Message, class Fill>
std::string frame_of(uint8_t kind, Fill fill) {
  Message message;
  fill(message);
  return frame(kind, message.SerializeAsString());
}

// The first ids that a new job gives its files.
constexpr uint64_t file_number(uint64_t index) { return (uint64_t{1} << 40U) + index; }

// One extent, near the start of the node's first segment.
pb::Extents sample_extents(uint32_t node, uint64_t begin, uint64_t end, int64_t stamp);

}  // namespace warren::fuzz

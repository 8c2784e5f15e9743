#pragma once

#include <boost/interprocess/mapped_region.hpp>

#include "protocol.h"

namespace warren::preload {

// A file of a stage, mapped. The application is left with no descriptor that it does not know of.
class Mapping {
 public:
  Mapping() = default;
  // Empty unless the file is this user's.
  Mapping(const char* stage, const char* name);

  MutableBytes memory() const {
    return {static_cast<char*>(region_.get_address()), region_.get_size()};
  }
  // Enters the pages up to `end` into the page table, which costs least in bulk.
  void touch(Size begin, Size end) {
    if (begin < touched_begin_ || end > touched_end_) populate(begin, end);
  }

 private:
  void populate(Size begin, Size end);

  boost::interprocess::mapped_region region_;
  Size touched_begin_;
  Size touched_end_;
};

// What one thread has mapped of one node's stage.
class MappedStage {
 public:
  MappedStage() = default;
  // Without a board if that cannot be mapped.
  explicit MappedStage(const Attach& answer);

  bool is(uint64_t board_id) const { return board() != nullptr && id_ == board_id; }
  Board* board() const { return reinterpret_cast<Board*>(board_.memory().data()); }
  // Null if the file has gone, or holds another segment by now.
  Mapping* find(SegmentName name);

  SegmentName lane;

 private:
  // The stage reuses its files, so keeping them mapped saves faults. But they count as resident.
  static constexpr size_t kMostMapped = 20;
  struct Segment {
    uint32_t number = 0;
    uint64_t last_use = 0;
    Mapping mapping;
  };

  uint64_t id_ = 0;
  decltype(Attach::stage) path_{};
  Mapping board_;
  std::array<Segment, kMostMapped> segments_;
  size_t latest_ = 0;
  uint64_t uses_ = 0;
};

}  // namespace warren::preload

#pragma once

#include <boost/interprocess/mapped_region.hpp>
#include <optional>
#include <vector>

#include "warren/recovery.h"

namespace warren {

void sort_by_stamp(std::vector<StagedWrite>& writes);

// The contents of one file of the stage:
//
//   | header, one page | data, growing up ->      <- slots, growing down |
//
// Each write adds its bytes to the data and a checksummed slot that says where they belong. With
// nothing between them, consecutive writes can go to global straight from here.
class SegmentView {
 public:
  static constexpr Size kHeaderSize = 4_KiB;
  static constexpr Size kSlotSize{48};

  // What a segment held when its writer ended.
  struct Contents {
    SegmentId id{};  // None if it was free.
    uint64_t job_nonce = 0;
    std::vector<StagedWrite> writes;            // Including those whose data is damaged.
    std::vector<std::pair<Size, Size>> intact;  // Positions of good data, merged and in order.
    size_t unreadable_slots = 0;
    uint32_t slots = 0;
  };

  explicit SegmentView(MutableBytes memory) : memory_(memory) {}

  MutableBytes memory() const { return memory_; }
  SegmentId id() const { return id_; }
  // Where the next write's bytes go. A write that is already there is not copied.
  MutableBytes free_space() const;
  Size data_end() const { return data_end_; }
  Size slots_begin() const { return size_of(memory_) - kSlotSize * count_; }

  void begin(SegmentId id, uint64_t job_nonce);
  // `data` must fit the free space. Once this returns, the write survives the process.
  Address append(FileId file, Offset offset, Bytes data, Stamp stamp);
  // Leaves a gap, so that a write at `offset` has the same place in its page here as in its file.
  void align_for(Offset offset);
  void mark_free();

  // Trusts nothing. Throws only if a later version wrote the segment.
  static Contents scan(Bytes memory, bool check_data = true);

  // The parts of the extent that are not here, or are damaged.
  std::vector<Extent> missing(const Extent& extent);
  // Throws EBADMSG if any is.
  Bytes read(const Extent& extent);

 protected:
  // For a segment that another process wrote. Its data is checked when it is first read.
  Contents take_over();

 private:
  MutableBytes memory_;
  SegmentId id_{};
  Size data_end_ = kHeaderSize;
  uint32_t count_ = 0;
  bool inherited_ = false;
  std::optional<std::vector<std::pair<Size, Size>>> intact_;
};

// A segment's file, mapped.
class Segment : public SegmentView {
 public:
  // Allocates the file's blocks first, so that a full disk is an error here and never a SIGBUS.
  // Then faults the pages in, which would otherwise cost a writer more than the copy does. Blocks.
  static std::unique_ptr<Segment> create(const Path& path, Size size);
  // Null if the file is empty.
  static std::pair<std::unique_ptr<Segment>, Contents> inherit(const Path& path);
  static Path file_in(const Path& dir, uint64_t number);
  static std::vector<Path> files_in(const Path& dir);

  Segment(Path path, boost::interprocess::mapped_region region);

  const Path& path() const { return path_; }
  // Blocks until the segment survives a power cut.
  void sync() const;

 private:
  Path path_;
  boost::interprocess::mapped_region region_;
};

}  // namespace warren

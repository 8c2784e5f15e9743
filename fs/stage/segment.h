#pragma once

#include <boost/interprocess/mapped_region.hpp>
#include <optional>
#include <vector>

#include "records.h"
#include "warren/recovery.h"

namespace warren {

void sort_by_stamp(std::vector<StagedWrite>& writes);

bool is_in_memory(const Path& path);
// Allocates the file's blocks first, so that a full disk is an error here and never a SIGBUS.
boost::interprocess::mapped_region create_mapped_file(const Path& path, Size size);

// The records of one file of the stage, as far as this process has made or checked them.
class SegmentView {
 public:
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
  Size data_end() const { return {tail_.data_end}; }
  uint32_t count() const { return tail_.count; }
  Size slots_begin() const { return size_of(memory_) - records::kSlotSize * tail_.count; }

  void begin(SegmentId id, uint64_t job_nonce);
  // `data` must fit the free space. Once this returns, the write survives the process.
  Address append(FileId file, Offset offset, Bytes data, Stamp stamp);
  // Leaves a gap, so that a write at `offset` has the same place in its page here as in its file.
  void align_for(Offset offset);
  void mark_free();

  // As a lane, the segment is appended to by preloaded programs.
  void open_lane();
  // Returns how many records they have committed.
  uint32_t disturb_lane();
  void close_lane();
  // One of them may yet store to the memory.
  bool is_busy() const;
  // The first record that has not been accepted, if it makes sense.
  std::optional<records::Record> next_record() const;
  StagedWrite accept(const records::Record& record);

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
  records::Tail tail_;
  bool inherited_ = false;
  std::optional<std::vector<std::pair<Size, Size>>> intact_;
};

// A segment's file, mapped.
class Segment : public SegmentView {
 public:
  // Faults the pages in, which would otherwise cost a writer more than the copy does. Blocks.
  static std::unique_ptr<Segment> create(const Path& dir, uint32_t number, Size size);
  // Null if the file is empty.
  static std::pair<std::unique_ptr<Segment>, Contents> inherit(const Path& path);
  // Blocks. Does no harm if the segment has gone meanwhile.
  static void fault_in(MutableBytes memory);
  static Path file_in(const Path& dir, uint64_t number);
  static std::vector<Path> files_in(const Path& dir);

  Segment(Path path, uint32_t number, boost::interprocess::mapped_region region);

  const Path& path() const { return path_; }
  // In its file's name. Zero if another process made it.
  uint32_t number() const { return number_; }
  // Blocks until the segment survives a power cut.
  void sync() const;

 private:
  Path path_;
  uint32_t number_;
  boost::interprocess::mapped_region region_;
};

}  // namespace warren

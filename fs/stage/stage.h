#pragma once

#include <map>

#include "segment.h"
#include "warren/mover.h"

namespace warren {

// A node's local store: a log of writes in fixed-size segments, which are made ahead of the writer
// and reused once the coordinator has freed them. It never holds more than its capacity.
class Stage {
 public:
  static constexpr Size kLargestWrite = records::kLargestWrite;

  // What earlier processes left.
  struct Found {
    uint64_t job_nonce = 0;
    std::vector<StagedWrite> writes;  // In the order of their stamps.
    size_t unreadable_records = 0;
  };

  // Reads what is in `dir`, and checks it. Blocks.
  Stage(Scheduler& scheduler, Path dir, Size capacity);
  Stage(const Stage&) = delete;
  Stage& operator=(const Stage&) = delete;
  ~Stage();

  const Found& found() const { return found_; }
  // Opens it for writing, with segment ids above `last_known`. `on_room` is called when some comes.
  void start(uint64_t job_nonce, SegmentId last_known, Task on_room);

  // Where the next write would go, if the largest fits there. Receiving it there saves a copy.
  // Not on a disk, where the kernel takes longer to dirty each page than the copy does.
  MutableBytes landing_zone();
  // If false, the stage is making room, or is full.
  bool has_room_for(Size size);
  // There must be room. Calls `staged` with each piece, since a write may span segments.
  void append(FileId file, Offset offset, Bytes data, absl::FunctionRef<Stamp()> next_stamp,
              absl::FunctionRef<void(const Extent&)> staged);
  // Appends one part to `slices`. Throws ENODATA if the bytes are gone, EBADMSG if they are
  // damaged.
  void read(const Extent& extent, Slices& slices) const;
  // The segment in which other processes can read the extent, or null.
  const Segment* holding(const Extent& extent) const;
  // The first segment in use with that id or a later one, or null.
  const Segment* first_from(SegmentId id) const;
  // Beyond every write so far.
  Address end() const;
  // Calls back when all writes so far survive a power cut.
  void sync(const Callback<void>& done);
  Address synced_end() const { return synced_end_; }

  // There must be room for a byte.
  void append_creation(FileId file, Stamp stamp);

  // A segment for others to append to, if one with that room is at hand.
  Segment* lend(Size room, SegmentId preferred);
  void take_back(Segment& segment);

  // Only the drain can make room. It stays so until a good part is free.
  bool is_full() const { return full_; }
  // Nothing more goes into the segments that are not lent.
  void seal();
  std::vector<SegmentId> take_newly_sealed() { return std::exchange(newly_sealed_, {}); }
  std::vector<SegmentId> sealed() const;
  void free(SegmentId id);

  bool is_empty() const { return in_use_.empty(); }
  bool is_preparing() const { return preparing_ > 0; }
  const Path& dir() const { return dir_; }
  Size segment_size() const { return segment_size_; }
  Size capacity() const { return capacity_; }
  Size used() const { return segment_size_ * in_use_.size(); }

 private:
  struct InUse {
    std::shared_ptr<Segment> segment;  // Readers share it, and the last one recycles it.
    bool sealed = true;
    bool synced = false;
  };

  void adopt(const Path& path);
  std::shared_ptr<Segment> share(std::unique_ptr<Segment> segment);
  void recycle(std::unique_ptr<Segment> segment);
  Segment* begin_segment();
  void seal(const Segment& segment);
  void roll();
  void warm_up(Size size) const;
  void look_further_ahead(Size wanted);
  Size room_in_spare() const;
  void prepare_spares();
  void on_disk_full(const Error& error, Size wanted);

  Scheduler& scheduler_;
  Path dir_;
  Size capacity_;
  Size segment_size_;
  bool in_memory_;
  Found found_;
  uint64_t job_nonce_ = 0;
  Task on_room_;

  Size allocated_;
  uint32_t files_made_ = 0;
  size_t preparing_ = 0;
  size_t wanted_spares_ = 1;
  bool disk_full_ = false;
  bool warned_ = false;
  bool full_ = false;
  bool names_synced_ = false;
  bool streaming_ = false;  // The last write was large.
  std::shared_ptr<bool> alive_ = std::make_shared<bool>();
  std::vector<std::unique_ptr<Segment>> spares_;
  std::map<SegmentId, InUse> in_use_;
  Segment* current_ = nullptr;
  std::vector<Segment*> taken_back_;  // They have room left.
  SegmentId last_id_{};
  SegmentId caught_up_at_{};
  Address synced_end_{};
  std::vector<SegmentId> newly_sealed_;
};

}  // namespace warren

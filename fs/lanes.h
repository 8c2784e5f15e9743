#pragma once

#include "fs/preload/protocol.h"
#include "fs/stage/stage.h"
#include "job_clock.h"

namespace warren {

// Segments that preloaded programs append to by themselves, and the merging of their records into
// the node's one stream of writes, in the order of their stamps.
//
// To collect, the node takes a stamp and then marks each lane as disturbed. A write that is under
// way must then take a new stamp before it can commit. So nothing earlier can turn up later, and
// the node never waits for a program.
class Lanes {
 public:
  class Observer {
   public:
    virtual ~Observer() = default;
    // False if no program had the right to make that write.
    virtual bool on_lane_write(const StagedWrite& write) = 0;
    // Then writes that follow on can be passed on as one.
    virtual bool is_alone_with(FileId file) const = 0;
    // Whether programs may write so much more before the node gets a say again.
    virtual bool allows_lanes(Size size) const = 0;
  };

  Lanes(Scheduler& scheduler, Stage& stage, JobClock& clock, Observer& observer);

  // `on_damage` is called at once if the shared memory makes no sense. No lane is opened again.
  void start(preload::Board& board, Task on_damage);
  // Null if there is none to spare now.
  const Segment* open(Size room, SegmentId previous);
  void close_all();

  // Passes on every write that has returned, and makes later ones follow the job clock.
  void collect() {
    if (!lanes_.empty() && !collecting_) next_stamp();
  }
  // For a write of the node's own. All earlier ones have been passed on.
  Stamp next_stamp();
  bool is_collecting() const { return collecting_; }

 private:
  struct Lane {
    Segment* segment;
    Instant last_used;
    uint32_t committed = 0;
    std::optional<records::Record> next;
  };

  void merge(Stamp through);
  bool read_next(Lane& lane, Stamp after);
  void close_if(absl::FunctionRef<bool(const Lane&)> is_done);
  void publish_clock();
  void tick();

  Scheduler& scheduler_;
  Stage& stage_;
  JobClock& clock_;
  Observer& observer_;
  preload::Board* board_ = nullptr;
  Task on_damage_;
  std::vector<Lane> lanes_;
  Stamp collected_through_;
  Duration largest_offset_ = Duration::min();
  size_t turn_ = 0;
  bool collecting_ = false;
  bool damaged_ = false;
  Alarm alarm_;
};

}  // namespace warren

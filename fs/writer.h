#pragma once

#include <deque>

#include "allowance.h"
#include "lanes.h"
#include "open_files.h"
#include "partner_copier.h"
#include "reporter.h"

namespace warren {

// The write path. A write is appended to the stage and noted for the next report, and that is all,
// unless the stage is full or another node writes the same file.
class Writer final : private Lanes::Observer {
 public:
  struct Write {
    HandleId handle{};
    Offset offset;
    Bytes data;  // No more than Stage::kLargestWrite.
    bool append = false;
    bool from_mapping = false;
    bool unprivileged = false;
  };
  // Set by the caller when its application is killed, so that a write that still waits is dropped.
  using Abandoned = std::shared_ptr<const bool>;

  Writer(Scheduler& scheduler, Link& link, JobClock& clock, Stage& stage, Reporter& reporter,
         PartnerCopier& copier, OpenFiles& files);

  // A partner's copy follows only one growing segment, so a node that may get one has no lanes.
  void start(NodeId self, Offset max_file_size, bool has_lanes);
  // True if the write is done and may return. If not, nothing has happened: call `write`.
  bool write_at_once(const Write& write);
  // Returns the create's stamp, or nothing if there is no room.
  std::optional<Stamp> stage_creation(FileId file);
  // Copies the data if it must wait.
  void write(const Write& write, Abandoned abandoned, Callback<void> done);
  // Calls back once the job clock has surely passed every stamp that this node knows of.
  void outwait_clock(Task done);

  // The next close of the handle has something to commit.
  void note_dirty(Handle& handle);
  bool allows_lanes(Size size) const override;
  Lanes& lanes() { return lanes_; }
  Offset max_file_size() const { return max_file_size_; }

  // Writers wait for the drain: the stage is full, or they have reached the coordinator's limit.
  bool is_throttled() const {
    return stage_.is_full() || (!throttled_.empty() && written_ >= limit_);
  }
  Size preloaded() const { return preloaded_; }
  Size written() const { return written_; }
  void set_limit(Size limit);
  Allowance& allowance() { return allowance_; }
  void on_room();
  void on_drain_error(const Error& error);

 private:
  struct Waiting {
    Write write;
    std::string data;
    Abandoned abandoned;
    Callback<void> done;
  };
  using WaitingPtr = std::shared_ptr<Waiting>;

  bool on_lane_write(const StagedWrite& write) override;
  bool is_alone_with(FileId file) const override;
  void on_staged(OpenFile& file, Extent extent, Reporter::Origin origin);
  void stage(Handle& handle, Offset offset, Bytes data, const Write& write);
  bool fits(Offset offset, Bytes data) const;
  bool has_room(Bytes data);
  void ask_for_allowance(const WaitingPtr& waiting);
  void submit(const WaitingPtr& waiting);
  void append_in_turn(const WaitingPtr& waiting, FileId file);
  void finish(const Handle& handle, const WaitingPtr& waiting);

  Scheduler& scheduler_;
  Link& link_;
  JobClock& clock_;
  Stage& stage_;
  Reporter& reporter_;
  PartnerCopier& copier_;
  OpenFiles& files_;
  Lanes lanes_;
  bool has_lanes_ = false;
  NodeId self_{};
  Offset max_file_size_;
  std::deque<WaitingPtr> throttled_;
  bool reported_throttled_ = false;
  Size written_;
  Size preloaded_;  // The part of that which came through lanes.
  Size limit_{UINT64_MAX};
  Alarm limit_alarm_;
  Allowance allowance_{link_};
};

}  // namespace warren

#pragma once

#include "close_overlaps.h"
#include "coordinator/recovery/salvage.h"
#include "lock_requests.h"
#include "stage_syncs.h"

namespace warren {

pb::Handle handle_for(NodeId node, FileId file, const pb::Open& request);

// Opening, closing, syncing, resizing and finding the data of regular files.
class FileRequests {
 public:
  FileRequests(Context& context, LockRequests& locks)
      : job_(context),
        locks_(locks),
        salvage_(context),
        stage_syncs_(context),
        overlaps_(context) {}

  void report(NodeId node, const pb::Request& request);
  void open(const CallPtr& call, FileId file, const pb::Open& request);
  // The part of an open that cannot fail or wait.
  void finish_open(const CallPtr& call, FileId file, const pb::Open& request, bool created);
  void close(const CallPtr& call, const pb::Close& request);
  void sync(const CallPtr& call, const pb::Sync& request);
  void locate(const CallPtr& call, const pb::Span& span);
  void append(const CallPtr& call, FileId file);
  void allocate(const CallPtr& call, const pb::Allocate& request);

  // The other nodes must have been told.
  void resize(NodeId node, FileId file, Offset size);
  // Closes what a process that has ended had open.
  void close_all(NodeId node);
  StageSyncs& stage_syncs() { return stage_syncs_; }

 private:
  const Inode& regular_file(FileId file) const;
  bool bypasses(NodeId node, FileId file, const pb::Open& request) const;
  bool can_rewrite(FileId file) const;
  bool is_placeholder(FileId file) const;
  // Empties the file by giving it a new body.
  void start_anew(FileId file, bool over_empty);
  void release(const pb::Handle& handle, bool dirty);
  void note_writes(NodeId node, const pb::Report& report);
  void drop_set_id(FileId file);
  void sync_to_stages(const CallPtr& call);
  void sync_to_global(const CallPtr& call);

  Context& job_;
  LockRequests& locks_;
  Salvage salvage_;
  StageSyncs stage_syncs_;
  CloseOverlaps overlaps_;
};

}  // namespace warren

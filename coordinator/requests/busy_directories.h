#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include "warren/protocol.h"
#include "warren/scheduler.h"

namespace warren {

// Each create is preceded by a lookup, and asking a remote global about each new name would make
// creating files as slow as it is there. So a directory that the job is filling is listed instead,
// and a name that is not in a recent listing counts as absent.
class BusyDirectories {
 public:
  // `list` asks global for the directory's names.
  using List = std::function<void(FileId dir, Callback<pb::Listing> done)>;

  BusyDirectories(Scheduler& scheduler, List list);

  void on_made(FileId dir);
  bool knows_absent(const pb::Name& name) const;

 private:
  struct Directory {
    int made = 0;  // With no long gap between them.
    Instant last_made;
    bool listing = false;
    bool too_slow = false;
    Instant listed_at = Instant::min();
    absl::flat_hash_set<std::string> names;
  };

  void on_listed(FileId dir, Instant asked, const Result<pb::Listing>& listing);
  void forget_quiet_ones();

  Scheduler& scheduler_;
  List list_;
  absl::flat_hash_map<FileId, Directory> directories_;
  Alarm sweep_;
};

}  // namespace warren

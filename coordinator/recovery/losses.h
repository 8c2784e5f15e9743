#pragma once

#include "coordinator/state/state.h"
#include "warren/recovery.h"

namespace warren {

// What of the undrained data no stage can supply.
struct LostData {
  std::vector<pb::Abandoned> layers;
  Losses descriptions;
};
LostData find_lost_data(const State& state, const FindMissing& find_missing);

// One line for each run of neighbouring extents from one node.
void describe_losses(const State& state, const std::string& file, std::span<const Extent> extents,
                     Losses& losses);

// Sorts the writes that a node finds in its stage. They have no place if the journal does not know
// that the node had their file open: it was declared dead, or the journal's end was lost with the
// coordinator's host. Nor has anything stamped later, which would show out of order.
class ReplaySorter {
 public:
  using Unplaced = std::map<FileId, std::vector<Extent>>;

  // Removes what has no place from the node's next report, and returns it.
  Unplaced take_unplaced(const State& state, pb::Reported& reported);

 private:
  Stamp cut_ = Stamp::max();
};

std::string describe_file(const State& state, FileId file);

}  // namespace warren

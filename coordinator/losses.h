#pragma once

#include "state.h"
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

// Writes have no place if the journal does not know that the node had their file open: it was
// declared dead, or the journal's end was lost with the coordinator's host.
bool has_place(const State& state, NodeId node, FileId file);
std::string describe_file(const State& state, FileId file);

}  // namespace warren

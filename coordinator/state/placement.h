#pragma once

#include "state.h"
#include "warren/global.h"

namespace warren {

// Turns files into paths on global. While a batch of steps is put together, it also follows where
// the steps so far will have left them.
class Placement {
 public:
  struct Whereabouts {
    std::vector<Place> places;
    std::optional<pb::Identity> identity;
    bool parked = false;
  };

  Placement(const State& state, const JobPaths& paths) : state_(state), paths_(paths) {}

  // Nothing if the file is not on global.
  std::optional<std::string> path(FileId file) const;
  std::string path(const Place& place) const;
  Target target(FileId file) const;
  // The file under that one of its names.
  Target target(FileId file, const pb::Name& name) const;
  // Where a body's bytes are or go. `body` is null if it has no pending changes.
  pb::Backing backing(FileId file, BodyId id, const Body* body) const;

  Whereabouts& edit(FileId file);

 private:
  const State& state_;
  const JobPaths& paths_;
  absl::node_hash_map<FileId, Whereabouts> edited_;
};

// Adds where each node among the extents can be fetched from.
void add_sources(const State& state, std::span<const Extent> extents,
                 google::protobuf::RepeatedPtrField<pb::Source>& sources);

}  // namespace warren

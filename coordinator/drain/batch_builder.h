#pragma once

#include <absl/container/flat_hash_set.h>

#include "coordinator/state/placement.h"

namespace warren {

// Turns consecutive steps of the log into a batch that is safe to apply twice.
class BatchBuilder {
 public:
  BatchBuilder(const State& state, const JobPaths& paths)
      : state_(state), paths_(paths), placement_(state, paths) {}

  bool moves_directory(const pb::Step& step) const;
  bool can_add(const pb::Step& step) const;
  void add(const pb::Step& step);
  Batch finish() &&;

 private:
  void add_commit(Action& action);
  std::string take_name(FileId file, const pb::Name& name);
  void note_directory(const pb::Name& name);

  const State& state_;
  const JobPaths& paths_;
  Placement placement_;
  Batch batch_;
  bool closed_ = false;
  absl::flat_hash_set<FileId> made_;
  absl::flat_hash_set<FileId> unnamed_;
  absl::flat_hash_map<FileId, uint32_t> steps_added_;
  absl::btree_set<FileId> directories_;
};

}  // namespace warren

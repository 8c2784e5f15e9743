#pragma once

#include <map>

#include "commands.h"
#include "warren/recovery.h"

namespace warren {

// A dead job's journal, and which of its nodes' stages are at hand.
class Remains {
 public:
  struct Node : JobRemains::Node {
    std::optional<FoundStage> stage;
    std::optional<FoundStage> copy_holder;  // If only its partner's copy is at hand.
  };

  Remains(const GlobalDir& global, const RecoverArguments& arguments);

  bool has_journal() const { return journal_ != nullptr; }
  JobRemains& journal() { return *journal_; }
  const Path& state() const { return state_; }
  const std::vector<Node>& nodes() const { return nodes_; }
  // Also those of nodes that the journal does not know.
  const std::vector<FoundStage>& stages() const { return stages_; }
  void adopt_partner_copies();
  // The nodes whose stages are needed and not at hand.
  std::vector<const Node*> awaited() const;

  // Null if the node's data is not at hand.
  StageArchive* archive(NodeId id);
  FindMissing missing_finder();
  // Only what is missing because its stage is on another host, or only all the rest.
  enum class Absence { elsewhere, lost };
  FindMissing missing_finder(Absence absence);
  // Adds the writes that were never reported to the journal in memory. Returns those with no place.
  Losses add_unreported_writes();
  // Records too damaged to tell what they were.
  Losses unreadable_records();

 private:
  Path state_;
  std::unique_ptr<JobRemains> journal_;
  std::vector<FoundStage> stages_;
  std::vector<Node> nodes_;
  std::map<NodeId, std::unique_ptr<StageArchive>> archives_;
};

// What the node was given as --stage.
Path stage_base_of(const pb::Profile& node);

std::string describe_unreadable(size_t records, const std::string& node);

// Writes each of the files below `to`, whole. One with bytes missing gets a name that says so.
void save_unpublished(Remains& remains, std::span<const JobRemains::File> files,
                      const GlobalDir& global, const std::string& job, const Path& to);

}  // namespace warren

#include "remains.h"

#include <fmt/format.h>

#include <set>

#include "warren/private_directory.h"
#include "warren/text.h"

namespace warren {
namespace {

Path find_state(const RecoverArguments& arguments) {
  if (!arguments.state.empty()) return arguments.state;
  for (const Path& stage : arguments.stages) {
    if (JobRemains::has_local_journal(stage, arguments.job)) return stage;
  }
  return default_stage();
}

}  // namespace

Remains::Remains(const GlobalDir& global, const RecoverArguments& arguments)
    : state_(find_state(arguments)),
      journal_(JobRemains::load(global, arguments.job, state_)),
      stages_(find_stages(arguments.stages, arguments.job)) {
  if (!journal_) return;
  if (arguments.state.empty() && !journal_->is_whole() &&
      JobRemains::has_local_journal(journal_->state(), arguments.job)) {
    state_ = journal_->state();
    journal_ = JobRemains::load(global, arguments.job, state_);
  }
  std::map<uint64_t, FoundStage> by_id;
  for (const FoundStage& stage : stages_) by_id[stage.id] = stage;
  for (const JobRemains::Node& known : journal_->nodes()) {
    Node& node = nodes_.emplace_back(Node{known});
    if (by_id.contains(known.profile.stage())) node.stage = by_id[known.profile.stage()];
  }
  for (Node& node : nodes_) {
    if (node.stage || node.has_left || node.partner == NodeId{}) continue;
    const auto& holder = nodes_.at(raw(node.partner) - 1).stage;
    if (holder && std::filesystem::exists(partner_copy_in(holder->dir, node.id)))
      node.copy_holder = holder;
  }
}

void Remains::adopt_partner_copies() {
  for (Node& node : nodes_) {
    if (!node.copy_holder) continue;
    node.stage = adopt_partner_copy(*std::exchange(node.copy_holder, {}), node.id, node.profile);
    stages_.push_back(*node.stage);
  }
}

std::vector<const Remains::Node*> Remains::awaited() const {
  std::vector<const Node*> awaited;
  for (const Node& node : nodes_) {
    if (node.is_needed && !node.stage && !node.copy_holder) awaited.push_back(&node);
  }
  return awaited;
}

StageArchive* Remains::archive(NodeId id) {
  if (raw(id) > nodes_.size()) return nullptr;
  const Node& node = nodes_.at(raw(id) - 1);
  auto& archive = archives_[id];
  if (!archive && node.stage) archive = StageArchive::open(node.stage->dir);
  if (!archive && node.copy_holder)
    archive = StageArchive::open(partner_copy_in(node.copy_holder->dir, id));
  return archive.get();
}

Losses Remains::add_unreported_writes() {
  Losses losses;
  for (const Node& node : nodes_) {
    const StageArchive* found = archive(node.id);
    if (found == nullptr) continue;
    for (std::string& loss : journal_->add_writes(node.id, found->writes()))
      losses.push_back(std::move(loss));
  }
  return losses;
}

FindMissing Remains::missing_finder() {
  return [this](const Extent& extent) {
    StageArchive* found = archive(extent.node);
    return found != nullptr ? found->missing(extent) : std::vector{extent};
  };
}

FindMissing Remains::missing_finder(Absence absence) {
  std::set<NodeId> elsewhere;
  for (const Node* node : awaited()) {
    if (node->profile.host() != host_name()) elsewhere.insert(node->id);
  }
  return [=, find = missing_finder()](const Extent& extent) {
    const bool counts = elsewhere.contains(extent.node) == (absence == Absence::elsewhere);
    return counts ? find(extent) : std::vector<Extent>{};
  };
}

Path stage_base_of(const pb::Profile& node) {
  return Path(node.stage_path()).parent_path().parent_path().parent_path();
}

std::string describe_unreadable(size_t records, const std::string& node) {
  return fmt::format("{} records too damaged to name their files (node {})", records, quote(node));
}

Losses Remains::unreadable_records() {
  Losses losses;
  for (const Node& node : nodes_) {
    const StageArchive* found = archive(node.id);
    if (found == nullptr || found->unreadable_records() == 0) continue;
    losses.push_back(describe_unreadable(found->unreadable_records(), node.profile.name()));
  }
  return losses;
}

}  // namespace warren

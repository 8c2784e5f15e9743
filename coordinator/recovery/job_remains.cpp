#include "coordinator/state/job_directory.h"
#include "coordinator/state/journal_files.h"
#include "coordinator/state/layout.h"
#include "coordinator/state/placement.h"
#include "losses.h"
#include "unpublished.h"
#include "warren/private_directory.h"

namespace warren {
namespace {

Path local_journal(const Path& state, const std::string& job) {
  return job_directory_in(state, job) / kCoordinatorDir / kJournalFile;
}

class Remains final : public JobRemains {
 public:
  Remains(Replayed replayed, const std::string& job)
      : state_(std::move(replayed.state)),
        whole_(replayed.whole),
        damaged_(replayed.damaged),
        paths_(job) {}

  std::vector<Node> nodes() const override {
    std::vector<Node> nodes;
    for (const auto& [id, member] : state_.members()) {
      const bool writing = std::any_of(member.handles.begin(), member.handles.end(),
                                       [](const auto& handle) { return handle.second.write(); }) ||
                           !state_.reserved_by(id).empty();
      const bool unknown = !whole_ && member.presence != pb::DEAD;
      const bool left = member.presence == pb::LEFT;
      nodes.push_back({id, member.profile, copy_holder(member), left,
                       !left && (member.backlog > Size{} || writing || unknown)});
    }
    return nodes;
  }

  std::string host() const override { return state_.job().host(); }
  Path state() const override { return state_.job().state(); }
  bool is_whole() const override { return whole_; }

  Size backlog() const override {
    Size total;
    for (const auto& [id, member] : state_.members()) total += member.backlog;
    return total;
  }

  size_t pending_steps() const override { return state_.log().size(); }

  Losses add_writes(NodeId node, const std::vector<StagedWrite>& writes) override {
    std::map<FileId, std::vector<Extent>> unreported;
    for (StagedWrite write : writes) {
      if (write.extent.stamp <= state_.member(node).reported_through) continue;
      write.extent.node = node;
      if (!write.is_creation()) {
        unreported[write.file].push_back(write.extent);
      } else if (state_.is_reserved_by(write.file, node)) {
        pb::Event event;
        event.set_stamp(raw(write.extent.stamp));
        *event.mutable_claimed() = claim_of(write.file, write.extent.stamp);
        state_.apply(event);
      }
    }
    pb::Event event;
    event.mutable_reported()->set_node(raw(node));
    for (const auto& [file, extents] : unreported) {
      pb::Written& written = *event.mutable_reported()->add_written();
      written.set_file(raw(file));
      encode(extents, *written.mutable_extents());
    }
    const auto unplaced = ReplaySorter().take_unplaced(state_, *event.mutable_reported());
    state_.apply(event);
    Losses losses;
    for (const auto& [file, extents] : unplaced)
      describe_losses(state_, describe_file(state_, file), extents, losses);
    return losses;
  }

  Losses losses(const FindMissing& find_missing) const override {
    Losses losses(state_.job().losses().begin(), state_.job().losses().end());
    if (damaged_) losses.emplace_back(kJournalDamage);
    for (std::string& loss : find_lost_data(state_, find_missing).descriptions)
      losses.push_back(std::move(loss));
    return losses;
  }

  std::vector<File> unpublished_files() const override { return find_unpublished(state_); }

  std::string path_on_global(FileId file) const override {
    return Placement(state_, paths_).path(file).value_or("");
  }

  pb::Layout layout(FileId file, Offset from) const override {
    return layout_of(state_, paths_, file, {from, kMaxOffset});
  }

 private:
  NodeId copy_holder(const Member& member) const {
    const Member* former = lookup(state_.members(), member.former_partner);
    const bool counts =
        former != nullptr && former->presence != pb::DEAD && former->presence != pb::LEFT;
    return counts ? member.former_partner : member.partner;
  }

  State state_;
  bool whole_;
  bool damaged_;
  JobPaths paths_;
};

}  // namespace

bool JobRemains::has_local_journal(const Path& state, const std::string& job) {
  std::error_code unreachable;
  return std::filesystem::exists(local_journal(state, job), unreachable);
}

std::unique_ptr<JobRemains> JobRemains::load(const GlobalDir& global, const std::string& job,
                                             const Path& state) {
  const JobPaths paths(job);
  global.refresh_parents(paths.journal());
  if (!global.status(paths.journal())) return nullptr;
  return std::make_unique<Remains>(
      load_journal(local_journal(state, job), global.locate(paths.journal()).path), job);
}

}  // namespace warren

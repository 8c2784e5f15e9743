#include <map>

#include "segment.h"
#include "stage_identity.h"
#include "warren/lookup.h"
#include "warren/private_directory.h"

namespace warren {
namespace {

class SegmentArchive final : public StageArchive {
 public:
  explicit SegmentArchive(const Path& dir) {
    for (const Path& path : Segment::files_in(dir)) {
      auto [segment, contents] = Segment::inherit(path);
      unreadable_ += contents.unreadable_slots;
      writes_.insert(writes_.end(), contents.writes.begin(), contents.writes.end());
      if (!contents.writes.empty()) segments_[contents.id] = std::move(segment);
    }
    sort_by_stamp(writes_);
  }

  const std::vector<StagedWrite>& writes() const override { return writes_; }
  size_t unreadable_records() const override { return unreadable_; }

  std::vector<Extent> missing(const Extent& extent) override {
    const auto* segment = lookup(segments_, segment_of(extent.address));
    return segment != nullptr ? (*segment)->missing(extent) : std::vector{extent};
  }

  Bytes read(const Extent& extent) override {
    const auto* segment = lookup(segments_, segment_of(extent.address));
    if (segment == nullptr) fail(ENODATA, "its data is missing from the stage");
    return (*segment)->read(extent);
  }

 private:
  std::map<SegmentId, std::unique_ptr<Segment>> segments_;
  std::vector<StagedWrite> writes_;
  size_t unreadable_ = 0;
};

}  // namespace

std::unique_ptr<StageArchive> StageArchive::open(const Path& dir) {
  return std::make_unique<SegmentArchive>(dir);
}

std::vector<FoundStage> find_stages(const std::vector<Path>& bases, const std::string& job) {
  std::map<uint64_t, FoundStage> found;
  for (const Path& base : bases) {
    std::error_code none;
    for (const auto& entry :
         std::filesystem::directory_iterator(job_directory_in(base, job), none)) {
      if (!has_stage_identity(entry.path())) continue;
      const uint64_t id = read_stage_identity(entry.path()).stage();
      found[id] = {base, entry.path(), entry.path().filename(), id};
    }
  }
  std::vector<FoundStage> stages;
  stages.reserve(found.size());
  for (auto& [id, stage] : found) stages.push_back(std::move(stage));
  return stages;
}

Path partner_copy_in(const Path& stage, NodeId origin) {
  return stage / ("partner-" + std::to_string(raw(origin)));
}

FoundStage adopt_partner_copy(const FoundStage& holder, NodeId origin, const pb::Profile& profile) {
  check_label("node name", profile.name());
  const Path copy = partner_copy_in(holder.dir, origin);
  const Path dir = holder.dir.parent_path() / profile.name();
  write_stage_identity(copy, profile);
  // What is left of a stage that has lost its identity is of no use.
  if (!has_stage_identity(dir)) std::filesystem::remove_all(dir);
  std::filesystem::rename(copy, dir);
  return {holder.base, dir, profile.name(), profile.stage()};
}

}  // namespace warren

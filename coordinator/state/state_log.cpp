#include "state.h"

namespace warren {
namespace {

Place place_of(const pb::Name& name, const pb::Published& event) {
  return {FileId{name.dir()}, name.name(), event.alias()};
}

}  // namespace

pb::Step State::new_step(FileId file) const {
  pb::Step step;
  step.set_id(job_.last_step() + 1);
  step.set_time(raw(time_));
  step.set_file(raw(file));
  return step;
}

StepId State::append(pb::Step step) {
  const StepId id{step.id()};
  job_.set_last_step(std::max(job_.last_step(), raw(id)));
  count_step(step, +1);
  log_.emplace_hint(log_.end(), id, std::move(step));
  return id;
}

// While a step is pending, the job's view of the files and names in it overrides global's.
void State::count_step(const pb::Step& step, int delta) {
  const auto count_name = [&](const pb::Name& name) {
    Inode& dir = inodes_.at(FileId{name.dir()});
    dir.pending_steps += delta;
    if (step.has_commit()) return;
    Entry& entry = entries_of(FileId{name.dir()})[name.name()];
    entry.pending_steps += delta;
    if (entry.pending_steps == 0 && entry.file == FileId{}) dir.entries->erase(name.name());
  };
  const FileId file{step.file()};
  inodes_.at(file).pending_steps += delta;
  if (step.replaced() != 0) inodes_.at(FileId{step.replaced()}).pending_steps += delta;
  if (step.has_name()) count_name(step.name());
  if (step.has_rename_from()) count_name(step.rename_from());
  if (!step.has_commit() || step.commit().firmness() == pb::Commit::FIRM) return;
  auto& loose = loose_commits_[file];
  if (delta > 0) loose.push_back(StepId{step.id()});
  if (delta < 0) std::erase(loose, StepId{step.id()});
  if (loose.empty()) loose_commits_.erase(file);
}

void State::remove_step(StepId id) {
  const pb::Step step = std::move(log_.extract(id).mapped());
  count_step(step, -1);
  reap(FileId{step.file()});
  reap(FileId{step.replaced()});
}

void State::on(const pb::Committed& event) {
  const FileId file{event.file()};
  Body& body = body_of(file);
  const Inode& inode = inodes_.at(file);
  pb::Step step = new_step(file);
  *step.mutable_commit() = event.commit();
  step.mutable_commit()->set_body(raw(inode.body));
  *step.mutable_attr() = inode.attr;
  if (const pb::Name name = name_in(inode.name.dir, inode.name.name); file_at(name) == file) {
    *step.mutable_name() = name;
  }
  if (!inode.identity && inode.xattrs && inode.xattrs->entries_size() > 0)
    *step.mutable_xattrs() = *inode.xattrs;

  const StepId id = append(std::move(step));
  body.layers.back().commit = id;
  body.commits.insert(id);
  cut(body, event.contended());
  changes_.to_review.push_back(inode.body);
}

void State::on_step_firmed(StepId id) {
  pb::Step& step = log_.at(id);
  count_step(step, -1);
  step.mutable_commit()->set_firmness(pb::Commit::FIRM);
  count_step(step, +1);
  changes_.to_review.push_back(BodyId{step.commit().body()});
}

void State::on_step_retracted(StepId id) {
  const auto entry = log_.find(id);
  require_sense(entry != log_.end());
  const pb::Step& step = entry->second;
  // The next commit stands in for a firm one, so later writes must wait for it from as early on.
  if (step.commit().firmness() == pb::Commit::FIRM && std::next(entry) != log_.end()) {
    std::next(entry)->second.set_time(step.time());
  }
  const BodyId body_id{step.commit().body()};
  Body& body = bodies_.at(body_id);
  auto layer = std::prev(body.layers.end());
  for (; layer->commit != id; --layer) require_sense(layer != body.layers.begin());
  layer->commit = {};
  body.commits.erase(id);
  changes_.to_review.push_back(body_id);
  if (std::next(layer) == body.layers.end()) {
    drop_uncommitted_layers(body_id);  // The file has been rewritten since.
  } else if (!std::next(layer)->cap) {
    merge_with_next(body_id, layer);
  }
  remove_step(id);
}

void State::lose_place(FileId file, const pb::Name& name, bool parked) {
  Inode& inode = inodes_.at(file);
  std::erase_if(inode.places, [&](const Place& place) { return place.is(name); });
  inode.parked = inode.parked || parked;
  // Global may now give its inode number to another file.
  if (inode.places.empty() && !inode.parked) unindex(file);
}

void State::publish_commit(const pb::Step& step, const pb::Published& event) {
  const BodyId id{step.commit().body()};
  Body& body = bodies_.at(id);
  Inode& inode = inodes_.at(body.file);
  if (std::exchange(body.hidden, false)) {
    inode.incomplete = std::exchange(body.displaced, false);
    body.identity = event.identity();
    set_identity(body.file, event.identity());
    if (inode.places.empty() && step.has_name()) inode.places.push_back(Place::of(step.name()));
    if (!event.alias().empty()) inode.places.at(0).alias = event.alias();
  }
  body.commits.erase(StepId{step.id()});
  body.layers.pop_front();
  changes_.to_rescan.push_back(id);
  if (body.layers.empty()) drop_body(id);
}

void State::on(const pb::Published& event) {
  require_sense(!log_.empty());
  const pb::Step& step = log_.begin()->second;
  const FileId file{step.file()};
  Inode& inode = inodes_.at(file);
  switch (step.action_case()) {
    case pb::Step::kMake:
      set_identity(file, event.identity());
      inode.places.push_back(place_of(step.name(), event));
      break;
    case pb::Step::kCommit:
      publish_commit(step, event);
      break;
    case pb::Step::kLink:
      inode.places.push_back(place_of(step.name(), event));
      break;
    case pb::Step::kRemove:
      lose_place(file, step.name(), event.parked());
      break;
    case pb::Step::kRenameFrom:
      if (step.replaced() != 0) lose_place(FileId{step.replaced()}, step.name(), event.parked());
      inode.places.push_back(place_of(step.name(), event));
      lose_place(file, step.rename_from(), false);
      break;
    case pb::Step::kUnpark:
      inode.parked = false;
      if (inode.places.empty()) unindex(file);
      break;
    default:
      break;
  }
  if (!event.conflict().empty() && job_.conflicts_size() < kMostNotes) {
    job_.add_conflicts(event.conflict());
  }
  remove_step(StepId{step.id()});
}

}  // namespace warren

#include "batch_builder.h"

namespace warren {

bool BatchBuilder::moves_directory(const pb::Step& step) const {
  return step.has_rename_from() && state_.inode(FileId{step.file()}).is_directory();
}

// Applied a second time, each step must find its paths as they were and recognise its own work.
// So a directory moves alone, what a batch makes or links keeps its name until the next, and a file
// that has lost a name gains none.
bool BatchBuilder::can_add(const pb::Step& step) const {
  constexpr size_t kMaxSteps = 512;
  if (batch_.actions.empty()) return true;
  if (closed_ || batch_.actions.size() == kMaxSteps || moves_directory(step)) return false;
  if ((step.has_link() || step.has_rename_from()) && unnamed_.contains(FileId{step.file()}))
    return false;
  const bool changes_names = step.has_link() || step.has_remove() || step.has_rename_from();
  return !changes_names ||
         !(made_.contains(FileId{step.file()}) || made_.contains(FileId{step.replaced()}));
}

void BatchBuilder::note_directory(const pb::Name& name) { directories_.insert(FileId{name.dir()}); }

// Returns where to park the file, if that was its last name and it is still needed.
std::string BatchBuilder::take_name(FileId file, const pb::Name& name) {
  const Inode& inode = state_.inode(file);
  Placement::Whereabouts& where = placement_.edit(file);
  unnamed_.insert(file);
  std::erase_if(where.places, [&](const Place& place) { return place.is(name); });
  const bool needed = state_.is_in_use(file) || inode.pending_steps > steps_added_[file];
  if (!inode.is_regular() || !where.places.empty() || where.parked || !needed) return {};
  where.parked = true;
  return paths_.parked(file);
}

void BatchBuilder::add_commit(Action& action) {
  const pb::Step& step = action.step;
  const FileId file{step.file()};
  const BodyId id{step.commit().body()};
  const Body& body = *state_.find(id);
  if (body.layers.front().resized) action.size = body.layers.front().size;
  if (!body.hidden) return;

  Placement::Whereabouts& where = placement_.edit(file);
  if (!where.places.empty()) {
    action.replaced = action.file;
  } else if (step.has_name()) {
    where.places.push_back(Place::of(step.name()));
    note_directory(step.name());
  }
  action.destination = placement_.path(file).value_or("warren-" + std::to_string(raw(file)));
  action.file = {paths_.hidden(id), body.identity};
  action.displaced = body.displaced;
  action.over_empty = body.over_empty;
  where.identity = body.identity;
  // Putting a rewritten file in place must not change its directory's time.
  if (!where.places.empty()) directories_.insert(where.places.front().dir);
}

void BatchBuilder::add(const pb::Step& step) {
  const FileId file{step.file()};
  const FileId replaced{step.replaced()};
  const Inode& inode = state_.inode(file);
  Action& action = batch_.actions.emplace_back();
  action.step = step;
  action.file = placement_.target(file);
  action.is_directory = inode.is_directory();
  action.displaced = inode.incomplete;
  ++steps_added_[file];
  closed_ = moves_directory(step);
  if (step.has_commit()) return add_commit(action);
  if (step.has_unpark()) {
    action.file.path = paths_.parked(file);
    placement_.edit(file).parked = false;
  }
  if (!step.has_name()) return;

  note_directory(step.name());
  if (step.has_remove()) {
    action.file = placement_.target(file, step.name());
    action.park_at = take_name(file, step.name());
    return;
  }
  Place place = Place::of(step.name());
  if (step.has_make()) action.link_target = inode.target;
  if (step.has_make() || step.has_link()) made_.insert(file);
  if (replaced != FileId{}) {
    ++steps_added_[replaced];
    action.replaced = placement_.target(replaced, step.name());
    if (action.replaced) place.alias = Path(action.replaced.path).filename();
    action.park_at = take_name(replaced, step.name());
  }
  action.destination = placement_.path(place);
  if (step.has_rename_from()) action.file = placement_.target(file, step.rename_from());
  placement_.edit(file).places.push_back(std::move(place));
  if (step.has_rename_from()) {
    note_directory(step.rename_from());
    take_name(file, step.rename_from());
  }
}

Batch BatchBuilder::finish() && {
  for (const FileId dir : directories_) {
    if (const auto path = placement_.path(dir)) {
      batch_.directory_times.emplace_back(*path, state_.inode(dir).attr.mtime());
    }
  }
  return std::move(batch_);
}

}  // namespace warren

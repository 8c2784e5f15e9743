#include "schedule.h"

#include "names.h"
#include "warren/global_dir.h"

namespace warren::copying {
namespace {

// Bounds the leader's memory, however many files there are.
constexpr size_t kMostFilesWaiting = 200'000;

using Fate = Directory::Fate;

}  // namespace

Schedule::Schedule(const Plan& plan, Receipts receipts, CopySummary& summary)
    : plan_(plan),
      receipts_(std::move(receipts)),
      summary_(summary),
      backlog_(plan.options.chunk_size),
      hard_links_([this](const Hold& directory, File file, size_t links_in_place) {
        summary_.unchanged += links_in_place;
        on_file(directory, std::move(file));
      }) {
  const auto walk = std::make_shared<const bool>();
  walk_ = walk;
  for (size_t root = 0; root < plan.roots.size(); ++root) {
    Directory directory;
    directory.place.set_root(root);
    Work work = Backlog::make_work(msg::Task::LIST, hold(std::move(directory)));
    work.walk = walk;
    backlog_.add(std::move(work));
  }
}

Hold Schedule::hold(Directory directory) {
  return {new Directory(std::move(directory)), [ripe = std::weak_ptr(ripe_)](Directory* released) {
            const std::unique_ptr<Directory> owned(released);
            if (const auto list = ripe.lock()) list->push_back(std::move(*owned));
          }};
}

void Schedule::descend(const Hold& parent, const std::string& name, Fate fate, WalkToken walk) {
  Directory directory{parent, parent->place, fate};
  directory.place.set_path(join_path(parent->place.path(), name));
  Work work = Backlog::make_work(fate == Fate::finish ? msg::Task::LIST : msg::Task::EMPTY,
                                 hold(std::move(directory)));
  work.walk = std::move(walk);
  backlog_.add(std::move(work));
}

void Schedule::remove(const Hold& directory, std::string names, bool litter) {
  if (names.empty()) return;
  Work pattern = Backlog::make_work(msg::Task::REMOVE, directory);
  pattern.task->set_litter(litter);
  backlog_.add_names(std::move(pattern), std::move(names));
}

void Schedule::conclude(Directory directory) {
  if (directory.fate == Fate::leave) return;
  if (std::exchange(directory.littered, false) && directory.fate == Fate::finish) {
    return backlog_.add(Backlog::make_work(msg::Task::SWEEP, hold(std::move(directory))));
  }
  // This hold only keeps the parent waiting.
  const Fate fate = directory.fate;
  Work work = Backlog::make_work(fate == Fate::finish ? msg::Task::FINISH : msg::Task::RMDIR,
                                 std::make_shared<Directory>(std::move(directory)));
  work.task->set_litter(fate == Fate::remove_as_litter);
  backlog_.add(std::move(work));
}

void Schedule::on_done(const Work& work, msg::Outcome& outcome) {
  const bool failed = !outcome.errors().empty();
  if (failed && work.walk) walk_failed_ = true;
  if (outcome.littered()) {
    work.directory->littered = true;
    for (const Hold& directory : work.linked) directory->littered = true;
  }
  switch (work.task->kind()) {
    case msg::Task::LIST:
      return on_listed(work, outcome);
    case msg::Task::EXAMINE:
      return on_examined(work, outcome);
    case msg::Task::COPY:
      if (work.task->whole()) on_whole_copied(work.directory, outcome);
      return;
    case msg::Task::CREATE:
      return on_created(work.large, outcome);
    case msg::Task::CHUNK:
    case msg::Task::COMPARE:
      return on_span_done(work, outcome);
    case msg::Task::PUBLISH:
      if (failed) work.directory->littered = true;
      return;
    case msg::Task::SWEEP:
      return remove(work.directory, outcome.litter(), true);
    case msg::Task::EMPTY:
      if (failed) work.directory->fate = Fate::leave;
      return remove(work.directory, std::move(*outcome.mutable_extra()),
                    work.directory->fate == Fate::remove_as_litter);
    case msg::Task::REMOVE:
      for (const msg::Entry& entry : outcome.entries()) {
        descend(work.directory, entry.name(),
                work.task->litter() ? Fate::remove_as_litter : Fate::remove, nullptr);
      }
      return;
    default:
      return;
  }
}

void Schedule::on_lost(Work work) {
  const msg::Task::Kind kind = work.task->kind();
  if (kind == msg::Task::FLUSH) return;
  if (work.task->whole()) return list_again(work.directory);
  if (kind == msg::Task::COPY || work.large) work.directory->littered = true;
  for (const Hold& directory : work.linked) directory->littered = true;
  if (lane_of(*work.task) == Lane::chunks && (work.large->failed || work.large->differs)) {
    return on_span_done(work, {});
  }
  backlog_.add(std::move(work));
}

void Schedule::on_listed(const Work& work, msg::Outcome& outcome) {
  const Hold& directory = work.directory;
  const msg::Outcome::Stage stage = outcome.stage();
  if (stage == msg::Outcome::UNKNOWN || stage == msg::Outcome::FINISHED)
    directory->fate = Fate::leave;
  if (stage == msg::Outcome::UNKNOWN) return;
  if (work.walk &&
      (directory->parent || plan_.roots.at(directory->place.root()).takes_attributes)) {
    ++summary_.directories;
  }
  if (stage == msg::Outcome::WHOLE)
    return backlog_.add_whole_directory(directory, *outcome.mutable_entries());
  on_examined(work, outcome);
  for (const bool may_exist : {true, false}) {
    Work pattern = Backlog::make_work(msg::Task::EXAMINE, directory);
    pattern.task->set_may_exist(may_exist);
    pattern.walk = work.walk;
    backlog_.add_names(std::move(pattern), std::move(*(may_exist ? outcome.mutable_present()
                                                                 : outcome.mutable_fresh())));
  }
  remove(directory, std::move(*outcome.mutable_litter()), true);
  if (!outcome.extra().empty())
    extras_.emplace_back(directory, std::move(*outcome.mutable_extra()));
}

// For a whole directory that may or may not have got its name.
void Schedule::list_again(const Hold& directory) {
  directory->parent->littered = true;
  backlog_.add(Backlog::make_work(msg::Task::LIST, directory));
}

void Schedule::on_whole_copied(const Hold& directory, const msg::Outcome& outcome) {
  if (outcome.stage() == msg::Outcome::MADE) return;
  if (outcome.errors().empty()) return list_again(directory);
  directory->parent->littered = true;
  directory->fate = Fate::leave;
}

void Schedule::on_examined(const Work& work, msg::Outcome& outcome) {
  for (msg::Entry& entry : *outcome.mutable_entries()) {
    if (S_ISDIR(entry.type())) {
      descend(work.directory, entry.name(), Fate::finish, work.walk);
      continue;
    }
    if (entry.receipt() != 0 && receipts_.contains(entry.receipt())) {
      entry.set_need(msg::Entry::NOTHING);
    }
    hard_links_.add(work.directory, entry);
  }
}

void Schedule::on_file(const Hold& directory, File file) {
  if (file.need == msg::Entry::NOTHING && file.links.empty()) {
    ++summary_.unchanged;
  } else if (file.load() > plan_.options.chunk_size && !plan_.options.dry_run) {
    large_waiting_bytes_ += file.size;
    large_waiting_.emplace_back(directory, std::move(file));
  } else {
    backlog_.add_file(directory, std::move(file));
  }
}

void Schedule::begin(const Large& large) {
  if (large->file.need == msg::Entry::COPYING) {
    return backlog_.add(Backlog::make_work(msg::Task::CREATE, large));
  }
  large->data = {{{}, Offset{} + large->file.size}};
  backlog_.add_spans(msg::Task::COMPARE, large);
}

void Schedule::on_created(const Large& large, const msg::Outcome& outcome) {
  large->failed = !outcome.errors().empty();
  large->draft = outcome.draft();
  large->data.clear();
  for (const msg::Span& span : outcome.data())
    large->data.push_back({{span.begin()}, {span.end()}});
  if (!large->failed) backlog_.add_spans(msg::Task::CHUNK, large);
  if (large->unfinished == Size{}) after_spans(large, msg::Task::CREATE);
}

void Schedule::on_span_done(const Work& work, const msg::Outcome& outcome) {
  LargeFile& large = *work.large;
  large.failed |= !outcome.errors().empty();
  large.differs |= outcome.differs();
  large.unfinished -= work.weight;
  if (large.failed || large.differs) large.unfinished -= backlog_.drop_spans(large);
  if (large.unfinished == Size{}) after_spans(work.large, work.task->kind());
}

void Schedule::after_spans(const Large& large, msg::Task::Kind kind) {
  if (large->failed) {
    std::string draft;
    if (!large->draft.name().empty()) add_name(draft, large->draft.name());
    remove(large->directory, draft, true);
  } else if (large->file.need == msg::Entry::COMPARISON) {
    large->file.need = large->differs ? msg::Entry::COPYING : msg::Entry::ATTRIBUTES;
    if (std::exchange(large->differs, false)) return begin(large);
    backlog_.add_file(large->directory, std::move(large->file));
  } else if (kind == msg::Task::CHUNK && plan_.options.verify) {
    return backlog_.add_spans(msg::Task::COMPARE, large);
  } else {
    backlog_.add(Backlog::make_work(msg::Task::PUBLISH, large));
  }
  --large_begun_;
}

void Schedule::advance(size_t large_files_at_once) {
  if (walk_.expired()) {
    while (may_walk() && hard_links_.release_one()) continue;
    spared_extras_ |= walk_failed_ && !extras_.empty();
    for (auto& [directory, names] : std::exchange(extras_, {})) {
      if (!walk_failed_) remove(directory, std::move(names), false);
    }
  }
  for (; !large_waiting_.empty() && large_begun_ < large_files_at_once; ++large_begun_) {
    auto& [directory, file] = large_waiting_.front();
    large_waiting_bytes_ -= file.size;
    begin(std::make_shared<LargeFile>(LargeFile{std::move(directory), std::move(file)}));
    large_waiting_.pop_front();
  }
  while (!ripe_->empty()) {
    for (Directory& directory : std::exchange(*ripe_, {})) conclude(std::move(directory));
  }
}

bool Schedule::may_walk() const {
  return backlog_.files() + large_waiting_.size() < kMostFilesWaiting;
}

CopyProgress Schedule::progress() const {
  return {summary_.bytes, backlog_.bytes() + large_waiting_bytes_,
          backlog_.files() + large_waiting_.size() + large_begun_};
}

}  // namespace warren::copying

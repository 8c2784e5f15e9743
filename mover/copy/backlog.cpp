#include "backlog.h"

#include "warren/global_dir.h"
#include "warren/protocol.h"

namespace warren::copying {
namespace {

// Making a file takes about as long as moving this many bytes, and looking at one an eighth of it.
constexpr Size kOperationWeight = 64_KiB;
constexpr size_t kLooksPerOperation = 8;
constexpr Size kLookWeight = kOperationWeight / kLooksPerOperation;

// The kernel creates and renames in a directory one file at a time, even over a network. So this
// many directories take turns.
constexpr size_t kDirectoriesAtOnce = 64;

Size weight_of(const File& file) {
  return kOperationWeight * (1 + file.links.size()) + file.load();
}

Size bytes_in(const msg::Task& task) {
  Size bytes;
  for (const msg::Entry& entry : task.entries()) bytes += {entry.size()};
  return bytes;
}

void add_entry(Work& work, const File& file) {
  msg::Entry& entry = *work.task->add_entries();
  entry.set_name(file.name);
  entry.set_need(file.need);
  entry.set_type(file.type);
  entry.set_size(file.size.bytes);
  entry.set_version(file.version);
  if (lane_of(*work.task) == Lane::chunks) return;
  for (const Link& link : file.links) {
    msg::Place& place = *entry.add_links();
    place.set_root(link.directory->place.root());
    place.set_path(join_path(link.directory->place.path(), link.name));
    work.linked.push_back(link.directory);
  }
}

}  // namespace

Work Backlog::make_work(msg::Task::Kind kind, Hold directory) {
  Work work{std::make_shared<msg::Task>(), std::move(directory)};
  work.task->set_kind(kind);
  if (work.directory) *work.task->mutable_directory() = work.directory->place;
  work.weight = kOperationWeight;
  return work;
}

Work Backlog::make_work(msg::Task::Kind kind, const std::shared_ptr<LargeFile>& large) {
  Work work = make_work(kind, large->directory);
  work.large = large;
  if (kind == msg::Task::CHUNK || kind == msg::Task::COMPARE) work.task->mutable_span();
  if (!large->draft.name().empty()) *work.task->mutable_draft() = large->draft;
  add_entry(work, large->file);
  return work;
}

void Backlog::add(Work work) {
  if (lane_of(*work.task) == Lane::chunks) {
    const Range range{{work.task->span().begin()}, {work.task->span().end()}};
    span_bytes_ += range.length();
    spans_.push_front({work.task->kind(), std::move(work.large), range});
    return;
  }
  operations_weight_ += work.weight;
  if (work.task->kind() == msg::Task::LIST) return listings_.push_back(std::move(work));
  steps_.push_back(std::move(work));
}

void Backlog::add_names(Work pattern, std::string names) {
  if (names.empty()) return;
  operations_weight_ += kLookWeight * std::count(names.begin(), names.end(), '\0');
  names_.push_back({std::move(pattern), std::move(names)});
}

void Backlog::add_whole_directory(const Hold& directory,
                                  google::protobuf::RepeatedPtrField<msg::Entry>& entries) {
  Work work = make_work(msg::Task::COPY, directory);
  work.task->set_whole(true);
  work.task->mutable_entries()->Swap(&entries);
  const size_t files = work.task->entries_size();
  work.weight += kOperationWeight * files + bytes_in(*work.task);
  operations_weight_ += work.weight;
  file_bytes_ += bytes_in(*work.task);
  files_ += files;
  whole_directories_.push_back(std::move(work));
}

void Backlog::add_file(const Hold& directory, File file) {
  if (directory->waiting.empty()) directories_with_files_.push_back(directory);
  operations_weight_ += weight_of(file);
  file_bytes_ += file.load();
  ++files_;
  directory->waiting.push_back(std::move(file));
}

void Backlog::add_spans(msg::Task::Kind kind, const std::shared_ptr<LargeFile>& large) {
  for (const Range range : large->data) {
    spans_.push_back({kind, large, range});
    span_bytes_ += range.length();
    large->unfinished += range.length();
  }
}

Size Backlog::drop_spans(const LargeFile& large) {
  Size dropped;
  std::erase_if(spans_, [&](const Spans& spans) {
    if (spans.large.get() == &large) dropped += spans.range.length();
    return spans.large.get() == &large;
  });
  span_bytes_ -= dropped;
  return dropped;
}

std::optional<Work> Backlog::take(Lane lane, Size allowance, size_t files_per_task, bool walk_on) {
  if (lane == Lane::chunks)
    return spans_.empty() ? std::nullopt : std::optional(cut_span(allowance));
  std::optional<Work> work = take_operations(allowance, files_per_task, walk_on);
  if (work) operations_weight_ -= work->weight;
  return work;
}

std::optional<Work> Backlog::take_operations(Size allowance, size_t files_per_task, bool walk_on) {
  if (!steps_.empty()) {
    Work work = std::move(steps_.front());
    steps_.pop_front();
    return work;
  }
  const bool has_files = !directories_with_files_.empty() || !whole_directories_.empty();
  const bool walks =
      walk_on && !(names_.empty() && listings_.empty()) && (walks_next_ || !has_files);
  walks_next_ = !walks;
  if (walks && listings_.empty()) return cut_names(allowance, files_per_task * kLooksPerOperation);
  if (walks) {
    Work work = std::move(listings_.back());
    listings_.pop_back();
    return work;
  }
  // What cannot be cut goes first, and leaves the rest to even out the end.
  if (!whole_directories_.empty()) return take_whole_directory();
  if (has_files) return cut_files(allowance, files_per_task);
  return std::nullopt;
}

Work Backlog::take_whole_directory() {
  Work work = std::move(whole_directories_.front());
  whole_directories_.pop_front();
  file_bytes_ -= bytes_in(*work.task);
  files_ -= work.task->entries_size();
  return work;
}

Work Backlog::cut_names(Size allowance, size_t most) {
  Names& names = names_.back();
  Work work = names.pattern;
  work.task = std::make_shared<msg::Task>(*work.task);
  work.weight = {};
  const size_t start = names.position;
  do {
    names.position = names.names.find('\0', names.position) + 1;
    work.weight += kLookWeight;
  } while (names.position < names.names.size() &&
           work.weight < std::min(allowance, kLookWeight * most));
  work.task->set_names(names.names.substr(start, names.position - start));
  if (names.position == names.names.size()) names_.pop_back();
  return work;
}

Work Backlog::cut_files(Size allowance, size_t most) {
  Work work = make_work(msg::Task::COPY, std::move(directories_with_files_.front()));
  directories_with_files_.pop_front();
  work.weight = {};
  std::list<File>& waiting = work.directory->waiting;
  do {
    add_entry(work, waiting.front());
    work.weight += weight_of(waiting.front());
    file_bytes_ -= waiting.front().load();
    --files_;
    waiting.pop_front();
  } while (!waiting.empty() && work.weight < std::min(allowance, kOperationWeight * most));
  if (!waiting.empty()) {
    const size_t turn = std::min(directories_with_files_.size(), kDirectoriesAtOnce);
    directories_with_files_.insert(directories_with_files_.begin() + turn, work.directory);
  }
  return work;
}

// Spans begin at multiples of kChunkSize, and are cut only there.
Work Backlog::cut_span(Size allowance) {
  Spans& spans = spans_.front();
  const Size most = std::clamp(allowance, kChunkSize, chunk_size_);
  const Offset end = std::min(spans.range.end, (spans.range.begin + most).floor(kChunkSize));
  Work work = make_work(spans.kind, spans.large);
  work.task->mutable_span()->set_begin(spans.range.begin.bytes);
  work.task->mutable_span()->set_end(end.bytes);
  work.weight = end - spans.range.begin;
  span_bytes_ -= work.weight;
  spans.range.begin = end;
  if (spans.range.empty()) spans_.pop_front();
  return work;
}

}  // namespace warren::copying

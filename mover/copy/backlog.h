#pragma once

#include <deque>
#include <optional>

#include "work.h"

namespace warren::copying {

// The work that is ready. It is kept in bulk, and cut into tasks only when a worker has room, to
// the size that suits that worker. No I/O.
class Backlog {
 public:
  explicit Backlog(Size chunk_size) : chunk_size_(chunk_size) {}

  static Work make_work(msg::Task::Kind kind, Hold directory);
  static Work make_work(msg::Task::Kind kind, const std::shared_ptr<LargeFile>& large);

  // A task that is not to be cut, or one that a lost worker had.
  void add(Work work);
  // Tasks like `pattern` are to cover all of `names`.
  void add_names(Work pattern, std::string names);
  // One COPY of all the entries, with their directory.
  void add_whole_directory(const Hold& directory,
                           google::protobuf::RepeatedPtrField<msg::Entry>& entries);
  void add_file(const Hold& directory, File file);
  void add_spans(msg::Task::Kind kind, const std::shared_ptr<LargeFile>& large);
  // Forgets the file's spans, and returns their length.
  Size drop_spans(const LargeFile& large);

  // The next task, weighing about `allowance` at most. With `walk_on` false the walk stands still.
  std::optional<Work> take(Lane lane, Size allowance, size_t files_per_task, bool walk_on);

  bool empty() const { return waiting(Lane::operations) + waiting(Lane::chunks) == Size{}; }
  Size waiting(Lane lane) const { return lane == Lane::chunks ? span_bytes_ : operations_weight_; }
  Size bytes() const { return file_bytes_ + span_bytes_; }
  size_t files() const { return files_; }

 private:
  struct Names {
    Work pattern;
    std::string names;
    size_t position = 0;
  };
  struct Spans {
    msg::Task::Kind kind;
    std::shared_ptr<LargeFile> large;
    Range range;
  };

  std::optional<Work> take_operations(Size allowance, size_t files_per_task, bool walk_on);
  Work take_whole_directory();
  Work cut_names(Size allowance, size_t most);
  Work cut_files(Size allowance, size_t most);
  Work cut_span(Size allowance);

  Size chunk_size_;
  std::deque<Work> steps_;
  // These two go newest first, which keeps the walk's frontier small.
  std::vector<Work> listings_;
  std::vector<Names> names_;
  std::deque<Work> whole_directories_;
  std::deque<Hold> directories_with_files_;
  std::deque<Spans> spans_;
  bool walks_next_ = true;
  Size operations_weight_;
  Size span_bytes_;
  Size file_bytes_;
  size_t files_ = 0;
};

}  // namespace warren::copying

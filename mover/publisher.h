#pragma once

#include <future>

#include "warren/global.h"
#include "warren/worker_pool.h"

namespace warren {

// Applies steps of the log to global. It checks a file's identity before it replaces, moves or
// removes it. That keeps it off other people's files, and lets it apply a step twice.
class Publisher {
 public:
  Publisher(const GlobalDir& dir, const JobPaths& paths, size_t max_name);

  BatchResult publish(const Batch& batch);

 private:
  // Over a network, `work` runs beside the caller. Otherwise it runs when its result is asked for.
  std::future<bool> start(std::function<bool()> work);
  void finish_unlinking();
  // Gives a new file its size and attributes while it is hidden. False if that is still to do.
  bool prepare(const Action& action) const;
  pb::Published apply(const Action& action, bool prepared);
  void make(const Action& action, pb::Published& result);
  void commit_hidden(const Action& action, bool prepared, pb::Published& result);
  void put_copy(const Action& action, const pb::Xattrs& xattrs, pb::Published& result);
  void commit_in_place(const Action& action, pb::Published& result);
  void link(const Action& action, pb::Published& result);
  void remove(const Action& action, pb::Published& result);
  void rename(const Action& action, pb::Published& result);
  void settle(const Batch& batch) const;

  // The file's status, if it is where it should be.
  std::optional<FileStatus> find(const Target& target) const;
  void set_size(const Action& action, const FileStatus& status) const;
  bool park(const Target& file, const std::string& park_at) const;
  // Moves the action's file to its destination, over what it replaces and beside anything else.
  void put(const Action& action, pb::Published& result);
  bool move_unless_taken(const std::string& from, const std::string& to, bool is_directory);
  void merge_directories(const std::string& from, const std::string& into, pb::Published& result);
  // Offers `take` the destination and then other names, until it takes one.
  void take_free_name(const std::string& destination, bool skip_own, pb::Published& result,
                      const std::function<bool(const std::string&)>& take) const;
  std::string other_name(const std::string& destination, int attempt) const;
  // For a file that is not where it was: an earlier attempt may have moved it.
  bool find_moved(const Action& action, pb::Published& result) const;

  const GlobalDir& dir_;
  std::string job_;
  size_t max_name_;
  bool can_refuse_replacing_ = true;
  // A new file's hidden name is removed while the next file is linked.
  std::future<bool> unlinking_;
  bool may_unlink_later_ = false;
  WorkerPool helpers_;
};

}  // namespace warren

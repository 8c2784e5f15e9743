#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "warren/global_dir.h"
#include "warren/protocol.h"

namespace warren {

// What a job that has ended undrained leaves behind, read without changing any of it.

// One write, as the stage remembers it.
struct StagedWrite {
  FileId file{};
  Extent extent;

  // The node has created a file that it had reserved.
  bool is_creation() const { return extent.range.empty(); }
};

struct FoundStage {
  Path base;  // As given to --stage.
  Path dir;
  std::string name;
  uint64_t id = 0;
};

// The stages of the job's nodes under each base.
std::vector<FoundStage> find_stages(const std::vector<Path>& bases, const std::string& job);
// Where a stage keeps its copy of a partner's data.
Path partner_copy_in(const Path& stage, NodeId origin);
// Turns that copy into a stage of its own, beside the holder's.
FoundStage adopt_partner_copy(const FoundStage& holder, NodeId origin, const pb::Profile& profile);

// The segments in a directory.
class StageArchive {
 public:
  static std::unique_ptr<StageArchive> open(const Path& dir);
  virtual ~StageArchive() = default;

  // In the order of their stamps.
  virtual const std::vector<StagedWrite>& writes() const = 0;
  virtual size_t unreadable_records() const = 0;
  // The parts of the extent that are gone or damaged.
  virtual std::vector<Extent> missing(const Extent& extent) = 0;
  virtual Bytes read(const Extent& extent) = 0;
};

using FindMissing = std::function<std::vector<Extent>(const Extent&)>;

// "PATH" bytes BEGIN-END (node "NAME")
using Losses = std::vector<std::string>;

// Tells from any host whether a job's coordinator runs, by its lock on global.
class RunningJobs {
 public:
  explicit RunningJobs(const GlobalDir& global) : global_(global) {}

  bool is_locked(const std::string& job) const;
  // An NFS server that restarts may forget the lock, so this gives the coordinator a few seconds
  // to take it again. That wait is spent only once.
  bool contains(const std::string& job);

 private:
  const GlobalDir& global_;
  bool has_waited_ = false;
};

// The job as its journal has it.
class JobRemains {
 public:
  struct Node {
    NodeId id{};
    pb::Profile profile;
    NodeId partner{};  // That has its copy.
    bool has_left = false;
    // Its stage may hold writes that global lacks.
    bool is_needed = false;
  };
  // One name of a file of any type.
  struct File {
    FileId id{};
    std::string path;
    pb::Attr attr;
    std::string link_target;
    std::optional<pb::Xattrs> xattrs;  // Nothing if they are still those on global.
  };

  // Nothing if the job has no journal. `state` is where a local copy of it may be.
  static std::unique_ptr<JobRemains> load(const GlobalDir& global, const std::string& job,
                                          const Path& state);
  static bool has_local_journal(const Path& state, const std::string& job);
  virtual ~JobRemains() = default;

  virtual std::vector<Node> nodes() const = 0;
  // Where the last coordinator ran, and its --state.
  virtual std::string host() const = 0;
  virtual Path state() const = 0;
  // Otherwise later events may be missing.
  virtual bool is_whole() const = 0;
  virtual Size backlog() const = 0;
  virtual size_t pending_steps() const = 0;
  // Adds, in memory, the writes that the node never reported. Returns those that have no place.
  virtual Losses add_writes(NodeId node, const std::vector<StagedWrite>& writes) = 0;
  virtual Losses losses(const FindMissing& find_missing) const = 0;
  // What global does not yet have as the job left it, and the directories above. Parents come
  // first.
  virtual std::vector<File> unpublished_files() const = 0;
  // Empty if the file has no name there.
  virtual std::string path_on_global(FileId file) const = 0;
  virtual pb::Layout layout(FileId file, Offset from) const = 0;
};

}  // namespace warren

#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "journal.pb.h"
#include "warren/global_dir.h"
#include "wire.pb.h"

namespace warren {

// Who the job is on global, and what global can do. Found by trying, when the job starts.
struct Capabilities {
  uid_t uid = 0;  // That global gives the job's files, which a root squash may have changed.
  gid_t gid = 0;
  std::vector<gid_t> groups;
  bool privileged = false;
  bool hard_links = false;
  bool holes = false;
  bool local = false;
  bool caches_attributes = false;  // So `examine` may not know what other hosts have done.
  size_t max_name = 0;
  Offset max_file_size;
};

struct Finding {
  FileStatus status;
  uint32_t access = 0;
  std::string target;
};

// A file on global, by a path and what is expected to be there.
struct Target {
  std::string path;
  std::optional<pb::Identity> identity;

  explicit operator bool() const { return !path.empty() || identity.has_value(); }
};

// A step of the log, with its files and names turned into paths. Applying it again, after a crash,
// changes nothing more.
struct Action {
  pb::Step step;
  Target file;  // Where the step's file is now. For a hidden body, in the job directory.
  std::string destination;  // The path that it gets.
  Target replaced;          // What the job means to replace there.
  std::string park_at;      // Where to keep the file that loses its last name, if it is in use.
  std::string link_target;
  std::optional<Offset> size;
  bool is_directory = false;
  bool displaced = false;
  bool over_empty = false;  // What it replaces must be empty, or an outsider has written to it.
  bool may_repeat = false;  // It and some later ones may have been applied already.
};

struct Batch {
  std::vector<Action> actions;
  std::vector<std::pair<std::string, int64_t>> directory_times;
  std::vector<std::string> garbage;
};

struct BatchResult {
  std::vector<pb::Published> published;  // For the leading actions. They are durable.
  std::optional<Error> error;            // Why the next one failed.
};

// Global as the coordinator uses it. Every call blocks, may throw Failure, and is safe on any
// thread; only one `publish` runs at a time.
class Global {
 public:
  virtual ~Global() = default;

  virtual const JobPaths& paths() const = 0;
  virtual const Capabilities& capabilities() const = 0;
  virtual std::optional<Finding> examine(const std::string& path) = 0;
  // Afterwards `examine` knows all that other hosts have done to the file.
  virtual void refresh(const std::string& /*path*/) {}
  // Does not block, and says that `examine` would not either.
  virtual bool is_at_hand(const std::string& /*path*/) { return false; }
  virtual pb::Xattrs xattrs(const Target& file) = 0;
  virtual pb::Listing list(const std::string& path) = 0;
  // Throws what global would say to a file like this, without anyone seeing one.
  virtual void try_out(const pb::Made& sample) = 0;
  virtual BatchResult publish(const Batch& batch) = 0;
};

// The job directory must exist.
std::unique_ptr<Global> open_global(const GlobalDir& dir, const JobPaths& paths);

}  // namespace warren

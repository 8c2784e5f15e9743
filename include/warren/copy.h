#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "warren/job_key.h"

namespace warren {

struct CopySummary {
  struct Worker {
    unsigned rank = 0;
    std::string host;
    Size bytes;
    Duration busy{};  // How long it had something to copy.
    bool lost = false;
  };

  uint64_t copied = 0;     // Everything but directories and further names of a file.
  uint64_t linked = 0;     // Hard links.
  uint64_t updated = 0;    // Only in their attributes.
  uint64_t unchanged = 0;  // Right already.
  uint64_t deleted = 0;
  uint64_t directories = 0;
  uint64_t errors = 0;
  Size bytes;  // Of file data copied.
  Duration elapsed{};
  std::vector<Worker> workers;
  std::optional<Error> failure;  // Present if there were errors, and names the first.
};

struct CopyProgress {
  Size copied;
  Size left;  // Of what the walk has found so far.
  uint64_t files_left = 0;
};

// The defaults are those of `warren cp`. docs/copying.md explains each option.
struct CopyOptions {
  enum class Xattrs { none, non_lustre, libattr, all };
  enum class Symlinks { keep, follow, keep_even_if_named };

  bool mirror = false;    // The destination rules of `sync`, and its skipping of unchanged files.
  bool preserve = false;  // Owners and times, and no xattr or ACL that the source lacks.
  bool hard_links = false;
  bool acls = true;
  Xattrs xattrs = Xattrs::non_lustre;
  Symlinks symlinks = Symlinks::keep;
  bool sparse = false;  // Make holes of zeros. The source's holes are always kept.
  bool verify = false;
  bool compare_contents = false;
  bool delete_extras = false;
  bool dry_run = false;
  bool direct = false;
  bool no_atime = false;
  Path link_dest;
  Path input_list;
  Size chunk_size = 4_MiB;
  Size buffer_size = 1_MiB;
  Size rate;  // The most that this process copies in a second. Zero is unlimited.

  // Each is optional, and is called on the caller's thread.
  std::function<void(const CopyProgress&)> on_progress;
  std::function<void(std::string_view verb, const std::string& path)> on_change;
  std::function<void(const std::string& message)> on_problem;  // Errors and warnings.
};

// Copies as `warren cp` does, in this process alone, and blocks until the result is durable. A
// source that ends in a slash stands for its contents. The destination's parent must exist. After
// a failure, the same call resumes. No thread outlives the call.
Result<CopySummary> copy_files(const std::vector<Path>& sources, const Path& destination,
                               const CopyOptions& options = {});

// The processes that share a copy, and how they meet. Rank 0 leads.
class CopyTeam {
 public:
  struct Contact {
    std::string endpoint;
    JobKey key;
  };

  virtual ~CopyTeam() = default;
  virtual unsigned rank() const = 0;
  virtual unsigned size() const = 0;
  virtual std::string endpoint_to_listen_on() const = 0;
  // `place` is a directory that all of them see.
  virtual void announce(const Path& place, const Contact& contact) = 0;
  virtual void withdraw_announcement() = 0;
  virtual Contact find_leader(const Path& place) = 0;
};

// As copy_files, with a team if there is one, and with a summary even after errors. Only the
// leader's has figures. Throws Failure if the copy is refused.
CopySummary run_copy(const std::vector<Path>& sources, const Path& destination,
                     const CopyOptions& options, CopyTeam* team);

}  // namespace warren

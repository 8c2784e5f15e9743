#pragma once

#include <optional>
#include <string>
#include <vector>

#include "types.pb.h"
#include "warren/posix.h"

namespace warren {

// The directory on global that holds what warren keeps there while a job lasts.
constexpr std::string_view kWarrenDir = ".warren";

// Paths in a job's directory, relative to global.
struct JobPaths {
  std::string dir;

  explicit JobPaths(std::string_view job) : dir(std::string(kWarrenDir) + "/" + std::string(job)) {}
  std::string journal() const { return dir + "/journal"; }
  std::string lock() const { return dir + "/lock"; }
  std::string files() const { return dir + "/files"; }
  // Where a body drains until it is published.
  std::string hidden(BodyId body) const { return files() + "/" + std::to_string(raw(body)); }
  // Where a file waits that has lost its name but is still open.
  std::string parked(FileId file) const { return files() + "/open-" + std::to_string(raw(file)); }
  // Its presence shows a node that its global is the job's.
  std::string marker(uint64_t job_nonce) const { return dir + "/job-" + std::to_string(job_nonce); }
};

// Throws unless `name` can stand for a job or a node in paths and unit names.
void check_label(std::string_view what, std::string_view name);

struct FileStatus {
  pb::Attr attr;
  pb::Identity identity;
  dev_t device = 0;
};

FileStatus status_of(const Fd& file);

// Global, through a descriptor that keeps working once a mount covers it. Paths are relative to
// it. Every call may block, throws Failure, and is safe on any thread.
class GlobalDir {
 public:
  // A path that system calls accept, however long the one it stands for.
  struct Location {
    Fd ancestor;
    Path path;
    const char* c_str() const { return path.c_str(); }
  };

  explicit GlobalDir(const Path& path);

  const Fd& fd() const { return fd_; }
  bool is_nfs() const { return is_nfs_; }
  // On this host's own disk or memory, where a call takes microseconds.
  bool is_local() const { return is_local_; }

  Location locate(std::string_view path) const;
  Fd open(std::string_view path, int flags, mode_t mode = 0600) const;
  // Does not follow a final symlink. Nothing if there is no such file.
  std::optional<FileStatus> status(std::string_view path, bool ask_server = false) const;
  pb::Xattrs xattrs(std::string_view path) const;
  // Makes this host's NFS client forget what it knows of the directories above `path`.
  void refresh_parents(std::string_view path) const;

 private:
  Fd fd_;
  bool is_local_ = false;
  bool is_nfs_ = false;
};

// Creates `kWarrenDir` if it is missing.
void make_warren_directory(const GlobalDir& global);

std::string join_path(std::string_view dir, std::string_view name);
std::string parent_path(std::string_view path);

}  // namespace warren

#pragma once

#include <map>
#include <mutex>

#include "status.h"

namespace warren::copying {

// A filesystem that is copied to, and the cheapest way to make files durable there.
class Volume {
 public:
  enum class Kind {
    local,  // One syncfs serves any number of files.
    nfs,    // Names and attributes are durable at once, and data after an fsync.
    other,  // Each file and directory needs an fsync: syncfs does not reach a FUSE server.
  };

  explicit Volume(const Fd& directory);

  Kind kind() const { return kind_; }
  // After one failure it always fails, because the kernel does not say whose data was lost.
  void sync();
  void sync_file(const Fd& file) const;
  void sync_directory(const Fd& directory) const;
  // Of modification. Lustre, for one, keeps only whole seconds.
  bool same_time(const Status& source, const Status& target) const;

 private:
  Fd handle_;  // syncfs reports the errors since its descriptor was opened.
  Kind kind_;
  std::mutex mutex_;
  Result<void> health_;
};

Volume::Kind kind_of_volume(const Fd& file);

// The filesystems that a worker has met. Safe on any thread.
class Volumes {
 public:
  explicit Volumes(const Path& first_source);

  Volume& target(const Fd& directory, const Status& status);
  void sync_all();
  // The same for all names of a file, on any host. Device numbers are not, so a filesystem is known
  // by where it is mounted.
  uint64_t identify(const Fd& directory, const char* name, const Status& status);

 private:
  std::mutex mutex_;
  std::map<uint64_t, Volume> targets_;
  std::map<uint64_t, uint64_t> identities_;
};

}  // namespace warren::copying

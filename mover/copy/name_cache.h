#pragma once

#include <absl/container/flat_hash_set.h>

#include <mutex>

#include "status.h"

namespace warren::copying {

// The client of a network filesystem remembers which file each name stood for, and notices another
// host's changes only when it asks the server about the directory. Asking about the file is no use:
// the old one may live on under another name. So a copy asks about every directory before it first
// relies on a name in it. Safe on any thread.
class NameCache {
 public:
  // Opens `path` under `root` a step at a time, for use with the *at calls. So no path is too long,
  // and a directory that someone swaps for a symlink leads nowhere. Its names are fresh.
  Fd open_directory(const Path& root, std::string_view path, bool follow);
  // Refreshes the directories that a lookup of `path` goes through, behind symlinks too.
  void refresh_way(const Fd& from, const Path& path);

 private:
  void refresh(const Fd& directory);
  void refresh_way(const Fd& from, const Path& path, int& links_left);

  std::mutex mutex_;
  absl::flat_hash_set<uint64_t> refreshed_;
};

}  // namespace warren::copying

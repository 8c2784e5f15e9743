#pragma once

#include "fuse_session.h"

namespace warren {

// Keeps the pages in the kernel's cache true. The kernel drops them at an open, and when it sees a
// new time, but only the thread that does so waits for it. Others would read on from old pages.
class PageCache {
 public:
  explicit PageCache(FuseSession& session) : session_(session) {}

  // Returns whether the kernel may keep what it has. A quiet reader is alone with the file.
  bool on_opened(Handle& handle, const pb::Reply& reply, bool quiet_reader);
  void on_read(const Handle& handle);
  void on_forgotten(FileId file) { versions_.erase(file); }

  // Whether the kernel has no page that is older than the reply's attributes.
  static bool is_current(const OpenFile& file, const pb::Reply& reply);
  void make_current(const OpenFilePtr& file, const pb::Reply& reply, Task done);

 private:
  FuseSession& session_;
  // The ctime at which the last open of each file had it drop its pages.
  absl::flat_hash_map<FileId, int64_t> versions_;
  absl::flat_hash_map<FileId, std::vector<Task>> renewals_;  // Under way, with who waits.
};

}  // namespace warren

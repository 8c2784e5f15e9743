#pragma once

#include "warren/event_loop.h"
#include "warren/mover.h"

namespace warren {

// Writes to one file through an NFS client's cache. The server syncs each direct write by itself,
// but these all together. One worker at a time either writes all that is waiting, or syncs.
class NfsCachedFile {
 public:
  // The cache is safe only for whole pages that it has never held: it then has nothing stale to
  // widen them with.
  static bool suits(const GlobalFiles::Write& write);

  NfsCachedFile(EventLoop& loop, Path path) : loop_(loop), path_(std::move(path)) {}
  NfsCachedFile(const NfsCachedFile&) = delete;
  NfsCachedFile& operator=(const NfsCachedFile&) = delete;
  // Blocks, and is for when nothing is on its way.
  ~NfsCachedFile();

  // `write` must stay valid until `released` is called.
  void write(const GlobalFiles::Write& write, Task released, Callback<void> done);

 private:
  struct Job {
    const GlobalFiles::Write* write;
    Task released;
    Callback<void> done;
    bool too_late = false;
  };

  void advance();
  void fill_cache(std::vector<Job>& batch);
  void on_synced(const Result<void>& synced);

  EventLoop& loop_;
  Path path_;
  Fd file_;
  std::vector<Job> waiting_;
  std::vector<Job> unsynced_;
  Size unsynced_bytes_;
  Result<void> written_;  // A write's error may be that of any since the last sync.
  bool busy_ = false;
};

}  // namespace warren

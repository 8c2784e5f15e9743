#pragma once

#include <absl/container/flat_hash_set.h>

#include "fs/preload/protocol.h"
#include "read_streak.h"
#include "served_pages.h"
#include "warren/mover.h"

namespace warren {

// Where the bytes of part of a file are, as the coordinator said.
struct View {
  Range range;
  Offset size;
  bool untouched = false;
  ExtentMap extents;
  Sources sources;
  std::shared_ptr<BackingFile> backing;
  Offset backed_until;
};

// What a node knows of a file that it has open.
struct OpenFile {
  FileId id{};
  size_t users = 0;  // Handles, and requests on their way.
  size_t handles = 0;
  size_t writers = 0;
  size_t appenders = 0;

  // No other node writes it, so the size and the view below stay true but for this node's doing.
  bool alone = false;
  Offset size;
  std::shared_ptr<View> view;
  // Answers to requests before this one may not know of this node's latest change.
  RequestId changed_before{};
  // Counts the times it has stopped being alone.
  uint64_t sharings = 0;
  // A change by this node is on its way that will void the view.
  size_t resizing = 0;

  pb::Backing backing_description;
  std::shared_ptr<BackingFile> backing;
  ReadStreak streak;

  bool write_through = false;
  bool may_be_mapped_for_writing = false;
  std::optional<ServedPages> served;
  bool trimming_served = false;
  bool kernel_keeps_attrs = false;
  // What the pages in the kernel's cache are no older than.
  struct Pages {
    int64_t ctime = 0;
    Offset size;                       // The most that the kernel has been told since.
    std::optional<uint64_t> sharings;  // If the node was alone then.
  } pages;
  bool uses_cache = false;
  bool paged_in = false;  // The kernel has read pages into its cache.
  bool written_through_cache = false;
  absl::flat_hash_set<uint64_t> lock_owners;

  // For preloaded programs.
  struct Permit {
    preload::Permit* shared;
    uint64_t key;
    bool writes = false;
    bool unprivileged = false;
  };
  std::optional<Permit> permit;
  bool has_lost_writes = false;  // To damage in the memory that they share.

  bool is_written_past_kernel() const { return permit && permit->writes; }
  void outdate_permit_view() const {
    if (permit) permit->shared->view = 0;
  }
  void drop_view() {
    view.reset();
    outdate_permit_view();
  }
};
using OpenFilePtr = std::shared_ptr<OpenFile>;

struct Handle {
  HandleId id{};
  OpenFilePtr file;
  bool write = false;
  bool append = false;
  bool through_cache = false;  // The kernel's page cache.
  bool has_locked = false;
  bool dirty = false;              // Since the last close of one of its descriptors.
  bool closed_dirty = false;       // That close committed something.
  std::optional<int64_t> version;  // The ctime, if the kernel may keep the pages that it reads.
  std::shared_ptr<const pb::Request> next_create;  // That its opener seems about to make.
};

// The kernel's caches, from which a node must take what another node is about to change.
class KernelCaches {
 public:
  virtual ~KernelCaches() = default;
  virtual void forget_attrs(FileId file) = 0;
  // Dirty pages are written back first, which takes the node's help. So this must not block.
  virtual void forget_pages(FileId file, Task done) = 0;
};

}  // namespace warren

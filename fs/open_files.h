#pragma once

#include <absl/container/node_hash_map.h>

#include "link.h"
#include "open_file.h"

namespace warren {

// The node's open files, and what it may assume about each.
class OpenFiles {
 public:
  struct Opened {
    pb::Reply reply;
    HandleId handle{};
  };

  OpenFiles(Link& link, KernelCaches& kernel) : link_(link), kernel_(kernel) {}

  // Any request. Its answer is also news about the file that it describes.
  RequestId call(pb::Request request, Link::Answer answer);
  // A request that changes the size or the data of a file.
  void resize(FileId id, pb::Request request, Link::Answer answer);
  // An `open`, or a `make` with one.
  void open(pb::Request request, Callback<Opened> done);
  HandleId new_handle() { return last_handle_ = successor(last_handle_); }
  // What follows the answer to an open. For a `make` no file is known beforehand.
  Opened add(const pb::Open& open, const OpenFilePtr& known, pb::Reply reply);
  // One of the handle's descriptors is being closed.
  void flush(HandleId id, uint64_t lock_owner, Callback<void> done);
  void release(HandleId id);

  // Another node is about to change the file. Calls back when nothing cached can hide that.
  void share(FileId id, Task done);
  void note_change(OpenFile& file) const { file.changed_before = link_.next_request(); }
  // Keeps the copies of served pages within bounds.
  void trim_served(const OpenFilePtr& file);

  Handle* find(HandleId id);
  OpenFilePtr find(FileId id) const;

 private:
  OpenFilePtr use(FileId id);
  void stop_using(const OpenFilePtr& file);
  void add_handle(const OpenFilePtr& file, const pb::Open& open, bool created);
  static void learn(OpenFile& file, const pb::Reply& reply);
  static void lose_solitude(OpenFile& file);

  Link& link_;
  KernelCaches& kernel_;
  absl::node_hash_map<FileId, OpenFilePtr> files_;
  absl::node_hash_map<HandleId, Handle> handles_;
  HandleId last_handle_{};
};

}  // namespace warren

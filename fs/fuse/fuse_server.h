#pragma once

#include "fs/permits.h"
#include "fuse_call.h"
#include "page_cache.h"
#include "warren/global_dir.h"

namespace warren {

// What the FUSE callbacks share. They only translate: the logic is the node's.
struct FuseServer {
  EventLoop& loop;
  FuseSession& session;
  Node& node;
  Permits& permits;
  const GlobalDir& global;
  PageCache pages{session};
  // Where the kernel believes each directory to be. It cannot always follow one that another node
  // has moved (it lacks a lock during its own renames), so that gets a new node id. Otherwise a
  // rename that lost a race could find the directory under both names, and succeed without asking.
  struct Whereabouts {
    // With the parent's generation, since the kernel cannot move what lies below it either.
    using Name = std::tuple<uint64_t, uint8_t, std::string>;
    Name name;
    uint8_t generation = 0;
    uint64_t lookups = 0;  // That the kernel has not forgotten, of all generations.
  };
  absl::flat_hash_map<FileId, Whereabouts> directories;
  // What each thread's last lookup found, if that was a file with one name.
  absl::flat_hash_map<pid_t, std::pair<FileId, Whereabouts::Name>> last_found;
  absl::flat_hash_map<FileId, int32_t> backings;  // Of the files that pass through.
  std::map<uint64_t, std::shared_ptr<const pb::Listing>> listings;
  uint64_t last_listing = 0;

  static FuseServer& of(fuse_req_t request) {
    return *static_cast<FuseServer*>(fuse_req_userdata(request));
  }
  std::shared_ptr<FuseCall> call(fuse_req_t request) { return FuseCall::start(loop, request); }
  Whereabouts::Name directory_name(fuse_ino_t parent, const char* leaf) const {
    const auto known = directories.find(FileId{parent});
    return {parent, known != directories.end() ? known->second.generation : 0, leaf};
  }
  // An empty request on behalf of the caller.
  pb::Request request_for(fuse_req_t request) const;
  fuse_entry_param entry_of(const pb::Reply& reply, bool of_create = false) const;
};

fuse_lowlevel_ops fuse_operations();
void add_name_operations(fuse_lowlevel_ops& operations);
void add_attribute_operations(fuse_lowlevel_ops& operations);
void add_file_operations(fuse_lowlevel_ops& operations);
void add_preload_operations(fuse_lowlevel_ops& operations);

}  // namespace warren

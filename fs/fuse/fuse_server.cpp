#include "fuse_server.h"

namespace warren {
namespace {

void on_init(void* /*userdata*/, fuse_conn_info* connection) {
  // The writeback cache stays off, because it widens writes to pages.
  connection->want =
      connection->capable &
      (FUSE_CAP_ASYNC_READ | FUSE_CAP_POSIX_LOCKS | FUSE_CAP_FLOCK_LOCKS | FUSE_CAP_ATOMIC_O_TRUNC |
       FUSE_CAP_DONT_MASK | FUSE_CAP_AUTO_INVAL_DATA | FUSE_CAP_ASYNC_DIO);
  connection->max_write = Stage::kLargestWrite.bytes;
  connection->max_background = 64;
  connection->congestion_threshold = 48;
}

void on_forget(fuse_req_t request, fuse_ino_t ino, uint64_t count) {
  FuseServer& server = FuseServer::of(request);
  // Only the header's node id has lost its generation, and many may be forgotten at once.
  const FileId file{ino % (uint64_t{1} << FuseSession::kGenerationShift)};
  server.pages.on_forgotten(file);
  if (const auto known = server.directories.find(file); known != server.directories.end()) {
    known->second.lookups -= std::min(known->second.lookups, count);
    if (known->second.lookups == 0) server.directories.erase(known);
  }
  fuse_reply_none(request);
}

}  // namespace

pb::Request FuseServer::request_for(fuse_req_t request) const {
  const fuse_ctx& context = *fuse_req_ctx(request);
  pb::Request made;
  made.mutable_caller()->set_uid(context.uid);
  made.mutable_caller()->set_gid(context.gid);
  made.mutable_caller()->set_pid(context.pid);
  made.mutable_caller()->set_unprivileged(session.drops_privileges());
  return made;
}

// The kernel keeps no name, and attributes only while the coordinator would warn of a change.
fuse_entry_param FuseServer::entry_of(const pb::Reply& reply, bool of_create) const {
  const pb::Attr& attr = reply.attr();
  fuse_entry_param entry{.ino = reply.file()};
  entry.attr.st_ino = attr.ino();
  entry.attr.st_mode = attr.mode();
  entry.attr.st_nlink = attr.nlink();
  entry.attr.st_uid = attr.uid();
  entry.attr.st_gid = attr.gid();
  entry.attr.st_rdev = attr.rdev();
  entry.attr.st_size = static_cast<off_t>(attr.size());
  entry.attr.st_blocks = static_cast<blkcnt_t>(attr.blocks());
  // Many libraries size their buffers by this, and each request has a fixed cost.
  entry.attr.st_blksize = static_cast<blksize_t>((128_KiB).bytes);
  entry.attr.st_atim = to_timespec(attr.atime());
  entry.attr.st_mtim = to_timespec(attr.mtime());
  entry.attr.st_ctim = to_timespec(attr.ctime());
  const OpenFilePtr file = node.files().find(FileId{reply.file()});
  if (!file) return entry;
  file->pages.size = std::max(file->pages.size, Offset{attr.size()});
  // After a create, a warning could come before the kernel has an inode to apply it to.
  if (!of_create && file->alone && file->handles > 0 && !file->is_written_past_kernel() &&
      RequestId{reply.id()} >= file->changed_before && PageCache::is_current(*file, reply)) {
    entry.attr_timeout = 1;
    file->kernel_keeps_attrs = true;
  }
  return entry;
}

fuse_lowlevel_ops fuse_operations() {
  fuse_lowlevel_ops operations{.init = on_init, .forget = on_forget};
  add_name_operations(operations);
  add_attribute_operations(operations);
  add_file_operations(operations);
  add_preload_operations(operations);
  return operations;
}

}  // namespace warren

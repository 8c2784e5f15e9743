#include <fcntl.h>
#include <linux/falloc.h>
#include <sys/file.h>
#include <unistd.h>

#include <climits>

#include "fuse_server.h"
#include "warren/lookup.h"

namespace warren {
namespace {

constexpr int kExecuteFlag = 0x20;  // The kernel's __FMODE_EXEC.

Offset to_offset(off_t offset) { return {static_cast<uint64_t>(offset)}; }

void describe_open(int flags, pb::Open& open) {
  open.set_read((flags & O_ACCMODE) != O_WRONLY);
  open.set_write((flags & O_ACCMODE) != O_RDONLY);
  open.set_append((flags & O_APPEND) != 0);
  open.set_truncate((flags & O_TRUNC) != 0);
  open.set_execute((flags & kExecuteFlag) != 0);
}

// Direct I/O is fastest for writes, and exact while others write. The page cache gives read-ahead
// and, before Linux 6.6, is the only way to a shared mapping.
void choose_caching(FuseServer& server, Handle& handle, const pb::Reply& reply,
                    fuse_file_info& info) {
  const bool could_map = (info.flags & O_ACCMODE) != O_WRONLY && !handle.append;
  const bool quiet_reader = !handle.write && handle.file->alone && (info.flags & O_DIRECT) == 0;
  handle.through_cache = quiet_reader || (could_map && !server.session.can_map_direct_files());
  info.direct_io = handle.through_cache ? 0 : 1;
  info.keep_cache = server.pages.on_opened(handle, reply, quiet_reader) ? 1 : 0;
  info.fh = raw(handle.id);
}

// Returns the kernel's id for the file on global, if this handle is to pass through to it. Once one
// handle does, all of the file's must.
int32_t choose_bypass(FuseServer& server, const Handle& handle, const pb::Reply& reply) {
  const OpenFile& file = *handle.file;
  if (const int32_t* backing = lookup(server.backings, file.id)) return *backing;
  const auto source = Reader::plain_source(file);
  if (!reply.bypass() || file.handles > 1 || !source) return 0;
  const int32_t backing = server.session.add_backing(source->descriptor());
  if (backing != 0) server.backings[file.id] = backing;
  return backing;
}

void release(FuseServer& server, HandleId id) {
  OpenFile& file = *server.node.files().find(id)->file;
  if (file.handles == 1) server.permits.revoke(file);
  if (file.handles == 1 && server.backings.contains(file.id)) {
    server.session.remove_backing(server.backings.extract(file.id).mapped());
  }
  server.node.files().release(id);
}

void open(fuse_req_t request, pb::Request question, const fuse_file_info& given) {
  FuseServer& server = FuseServer::of(request);
  const auto on_opened = [&server, call = server.call(request), creates = question.has_make(),
                          given](const Result<OpenFiles::Opened>& opened) {
    if (!opened) return call->answer()(opened);
    fuse_file_info info = given;
    Handle& handle = *server.node.files().find(opened->handle);
    if (handle.append) server.permits.revoke(*handle.file);
    choose_caching(server, handle, opened->reply, info);
    const int32_t backing = choose_bypass(server, handle, opened->reply);
    // With direct I/O, reads and writes still come here.
    if (backing != 0) info.direct_io = handle.write || (info.flags & O_DIRECT) != 0 ? 1 : 0;
    if (backing != 0) info.keep_cache = 0;
    fuse_req_t live = call->take();
    const auto entry = creates ? server.entry_of(opened->reply, true) : fuse_entry_param{};
    if (live != nullptr) server.session.expect_open_reply(backing);
    if (live == nullptr ||
        (creates ? fuse_reply_create(live, &entry, &info) : fuse_reply_open(live, &info)) != 0) {
      release(server, opened->handle);
    }
  };
  server.node.open(std::move(question), on_opened);
}

void on_open(fuse_req_t request, fuse_ino_t file, fuse_file_info* info) {
  pb::Request question = FuseServer::of(request).request_for(request);
  question.mutable_open()->set_file(file);
  describe_open(info->flags, *question.mutable_open());
  // An NFS client's cache would hide what other nodes write later. A disk would want O_DIRECT
  // aligned.
  const FuseServer& server = FuseServer::of(request);
  question.mutable_open()->set_can_bypass(server.session.can_pass_through() &&
                                          !server.global.is_nfs() && (info->flags & O_DIRECT) == 0);
  open(request, std::move(question), *info);
}

void on_create(fuse_req_t request, fuse_ino_t dir, const char* name, mode_t mode,
               fuse_file_info* info) {
  pb::Request question = FuseServer::of(request).request_for(request);
  pb::Make& make = *question.mutable_make();
  *make.mutable_name() = name_in(FileId{dir}, name);
  make.set_mode(mode);
  make.set_umask(fuse_req_ctx(request)->umask);
  make.set_exclusive((info->flags & O_EXCL) != 0);
  describe_open(info->flags, *make.mutable_open());
  open(request, std::move(question), *info);
}

void reply_slices(fuse_req_t request, const Slices& slices) {
  if (slices.parts.size() >= IOV_MAX) {
    std::string whole;
    for (const Bytes part : slices.parts) whole += as_text(part);
    fuse_reply_buf(request, whole.data(), whole.size());
    return;
  }
  std::vector<iovec> parts;
  parts.reserve(slices.parts.size());
  for (const Bytes part : slices.parts)
    parts.push_back({const_cast<char*>(part.data()), part.size()});
  fuse_reply_iov(request, parts.data(), static_cast<int>(parts.size()));
}

// A worker reads and replies, which saves the way back through the event loop. It does not splice,
// because libfuse would pass a read that fails halfway for the end of the file.
void reply_from(FuseServer& server, fuse_req_t request, const std::shared_ptr<BackingFile>& source,
                Range range) {
  const auto reply = [request, source, range] {
    const size_t wanted = range.length().bytes;
    const auto buffer = std::make_unique_for_overwrite<char[]>(wanted);  // NOLINT(*-c-arrays)
    size_t filled = 0;
    for (ssize_t got = 1; got > 0 && filled < wanted; filled += got) {
      got = ::pread(source->descriptor(), &buffer[filled], wanted - filled,
                    static_cast<off_t>(range.begin.bytes + filled));
      if (got < 0) return void(fuse_reply_err(request, errno));
    }
    fuse_reply_buf(request, buffer.get(), filled);
  };
  server.loop.offload(reply, [] {});
}

// An NFS client reads only 128 KiB ahead, which leaves the network idle for most of a round trip.
void fetch_ahead(FuseServer& server, const std::shared_ptr<BackingFile>& source, Range range) {
  // The kernel cuts each piece of advice down to the size of one request.
  constexpr Size kPiece = 256_KiB;
  const auto advise = [source, range, kPiece] {
    for (Offset at = range.begin; at < range.end; at = at + kPiece) {
      ::posix_fadvise(source->descriptor(), static_cast<off_t>(at.bytes),
                      static_cast<off_t>(kPiece.bytes), POSIX_FADV_WILLNEED);
    }
  };
  if (!range.empty()) server.loop.offload(advise, [] {});
}

void on_read(fuse_req_t request, fuse_ino_t /*file*/, size_t size, off_t offset,
             fuse_file_info* info) {
  FuseServer& server = FuseServer::of(request);
  const Handle* handle = server.node.files().find(HandleId{info->fh});
  if (handle == nullptr) return void(fuse_reply_err(request, EBADF));
  const Range range{to_offset(offset), std::min(to_offset(offset) + Size{size}, kMaxOffset)};
  // The kernel names a lock owner only when it reads straight into an application's buffer.
  const bool for_cache = info->lock_owner == 0;
  if (for_cache) server.permits.on_paged_in(*handle->file);
  server.pages.on_read(*handle);
  if (const auto source = Reader::plain_source(*handle->file)) {
    reply_from(server, request, source, range);
    if (server.global.is_nfs() && !handle->file->backing_description.changed())
      fetch_ahead(server, source, handle->file->streak.on_read(range));
    return;
  }
  server.node.reader().read(handle->file, range, for_cache,
                            server.call(request)->answer(reply_slices));
}

void on_write(fuse_req_t request, fuse_ino_t file, const char* /*elsewhere*/, size_t size,
              off_t offset, fuse_file_info* info) {
  FuseServer& server = FuseServer::of(request);
  const bool mapped = info->writepage != 0;
  const Writer::Write write{.handle = HandleId{info->fh},
                            .offset = to_offset(offset),
                            .data = server.session.write_data(),
                            .append = !mapped && (info->flags & O_APPEND) != 0,
                            .from_mapping = mapped,
                            .unprivileged = server.session.drops_privileges()};
  const Handle* handle = server.node.files().find(write.handle);
  if (handle != nullptr && handle->through_cache) server.permits.on_cached_write(*handle->file);
  const bool through = handle != nullptr && handle->file->write_through;
  const bool syncs = through || (!mapped && (info->flags & O_DSYNC) != 0);
  const bool written = server.node.writer().write_at_once(write);
  if (written && !syncs) return void(fuse_reply_write(request, size));

  const auto call = server.call(request);
  const Callback<void> reply = [call, size](const Result<void>& result) {
    if (!result) return call->answer()(result);
    if (fuse_req_t live = call->take()) fuse_reply_write(live, size);
  };
  // With direct I/O, the kernel leaves O_SYNC to the server.
  const Callback<void> finish = [&server, file, through, syncs, reply](const Result<void>& result) {
    if (!result || !syncs) return reply(result);
    through ? server.node.sync_to_global(FileId{file}, reply)
            : server.node.sync(FileId{file}, reply);
  };
  written ? finish({}) : server.node.writer().write(write, call->abandoned(), finish);
}

void on_flush(fuse_req_t request, fuse_ino_t /*file*/, fuse_file_info* info) {
  FuseServer& server = FuseServer::of(request);
  server.permits.revoke(*server.node.files().find(HandleId{info->fh})->file);
  server.node.flush(HandleId{info->fh}, info->lock_owner, server.call(request)->answer());
}

void on_release(fuse_req_t request, fuse_ino_t /*file*/, fuse_file_info* info) {
  release(FuseServer::of(request), HandleId{info->fh});
  fuse_reply_err(request, 0);
}

void on_fsync(fuse_req_t request, fuse_ino_t file, int /*data_only*/, fuse_file_info* /*info*/) {
  FuseServer& server = FuseServer::of(request);
  server.node.sync(FileId{file}, server.call(request)->answer());
}

void on_fallocate(fuse_req_t request, fuse_ino_t file, int mode, off_t offset, off_t length,
                  fuse_file_info* info) {
  FuseServer& server = FuseServer::of(request);
  constexpr int kZeroing = FALLOC_FL_PUNCH_HOLE | FALLOC_FL_ZERO_RANGE;
  if ((mode & ~(kZeroing | FALLOC_FL_KEEP_SIZE)) != 0)
    return void(fuse_reply_err(request, EOPNOTSUPP));
  pb::Request question;
  pb::Allocate& allocate = *question.mutable_allocate();
  allocate.mutable_span()->set_file(file);
  allocate.mutable_span()->set_begin(offset);
  allocate.mutable_span()->set_end(offset + length);
  allocate.set_punch((mode & kZeroing) != 0);
  allocate.set_keep_size((mode & FALLOC_FL_KEEP_SIZE) != 0);
  server.node.files().find(HandleId{info->fh})->dirty = true;
  server.node.ask(std::move(question), server.call(request)->answer());
}

void on_lseek(fuse_req_t request, fuse_ino_t /*file*/, off_t offset, int whence,
              fuse_file_info* info) {
  FuseServer& server = FuseServer::of(request);
  if (offset < 0) return void(fuse_reply_err(request, ENXIO));
  server.node.reader().seek(server.node.files().find(HandleId{info->fh})->file, to_offset(offset),
                            whence, server.call(request)->answer([](fuse_req_t live, Offset found) {
                              fuse_reply_lseek(live, static_cast<off_t>(found.bytes));
                            }));
}

pb::Request lock_request(fuse_ino_t file, const fuse_file_info& info, const struct flock& range) {
  pb::Request question;
  question.mutable_lock()->set_file(file);
  pb::Lock& lock = *question.mutable_lock()->mutable_lock();
  lock.set_kind(range.l_type == F_UNLCK   ? pb::Lock::NONE
                : range.l_type == F_RDLCK ? pb::Lock::SHARED
                                          : pb::Lock::EXCLUSIVE);
  lock.set_owner(info.lock_owner);
  lock.set_handle(info.fh);
  lock.set_pid(range.l_pid);
  lock.set_begin(range.l_start);
  lock.set_end(range.l_len == 0 ? UINT64_MAX : lock.begin() + range.l_len);
  return question;
}

void set_lock(fuse_req_t request, pb::Request question, bool wait) {
  FuseServer& server = FuseServer::of(request);
  const auto call = server.call(request);
  question.mutable_lock()->set_wait(wait);
  const RequestId id = server.node.ask(std::move(question), call->answer());
  if (!wait) return;
  call->on_signal([&server, id] {
    pb::Request cancel;
    cancel.set_cancel(raw(id));
    server.node.ask(std::move(cancel), [](const auto&) {});
  });
}

void on_getlk(fuse_req_t request, fuse_ino_t file, fuse_file_info* info, struct flock* range) {
  FuseServer& server = FuseServer::of(request);
  pb::Request question = lock_request(file, *info, *range);
  question.mutable_lock()->set_test_only(true);
  server.node.ask(std::move(question), server.call(request)->answer([](fuse_req_t live,
                                                                       const pb::Reply& reply) {
    const pb::Lock& lock = reply.conflict();
    struct flock found {};
    found.l_type = lock.kind() == pb::Lock::NONE     ? F_UNLCK
                   : lock.kind() == pb::Lock::SHARED ? F_RDLCK
                                                     : F_WRLCK;
    found.l_start = static_cast<off_t>(lock.begin());
    found.l_len = lock.end() == UINT64_MAX ? 0 : static_cast<off_t>(lock.end() - lock.begin());
    found.l_pid = static_cast<pid_t>(lock.pid());
    fuse_reply_lock(live, &found);
  }));
}

void on_setlk(fuse_req_t request, fuse_ino_t file, fuse_file_info* info, struct flock* range,
              int wait) {
  set_lock(request, lock_request(file, *info, *range), wait != 0);
}

void on_flock(fuse_req_t request, fuse_ino_t file, fuse_file_info* info, int operation) {
  struct flock whole {};
  whole.l_type = (operation & LOCK_UN) != 0   ? F_UNLCK
                 : (operation & LOCK_SH) != 0 ? F_RDLCK
                                              : F_WRLCK;
  pb::Request question = lock_request(file, *info, whole);
  question.mutable_lock()->mutable_lock()->set_flock(true);
  set_lock(request, std::move(question), (operation & LOCK_NB) == 0);
}

}  // namespace

void add_file_operations(fuse_lowlevel_ops& operations) {
  operations.open = on_open;
  operations.create = on_create;
  operations.read = on_read;
  operations.write = on_write;
  operations.flush = on_flush;
  operations.release = on_release;
  operations.fsync = operations.fsyncdir = on_fsync;
  operations.fallocate = on_fallocate;
  operations.lseek = on_lseek;
  operations.getlk = on_getlk;
  operations.setlk = on_setlk;
  operations.flock = on_flock;
}

}  // namespace warren

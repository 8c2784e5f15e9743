#include "file_requests.h"

#include <unistd.h>

#include "coordinator/state/layout.h"

namespace warren {

pb::Handle handle_for(NodeId node, FileId file, const pb::Open& request) {
  pb::Handle handle;
  handle.set_node(raw(node));
  handle.set_id(request.handle());
  handle.set_file(raw(file));
  handle.set_write(request.write());
  handle.set_append(request.write() && request.append());
  return handle;
}

const Inode& FileRequests::regular_file(FileId file) const {
  const Inode& inode = job_.state.inode(file);
  require(inode.is_regular(), inode.is_directory() ? EISDIR : EINVAL);
  return inode;
}

// A new coordinator hears unanswered requests again, and their news must not undo what followed.
void FileRequests::report(NodeId node, const pb::Request& request) {
  const pb::Report& report = request.report();
  const Member& member = job_.state.member(node);
  for (const pb::Claim& claim : report.claims()) {
    job_.reservations.on_claim(node, claim);
    job_.recalls.grant_alone(FileId{claim.file()}, node);  // As the node has taken for granted.
    job_.commits.on_opened();
  }
  Stamp latest;
  for (const pb::Written& written : report.written()) {
    const std::vector<Extent> extents = decode(written.extents());
    for (const Extent& extent : extents) {
      require(!extent.is_hole(), EBADMSG);
      latest = std::max(latest, extent.stamp);
    }
    overlaps_.check(node, written, extents);
  }
  job_.ledger.observe(latest);
  // A later close would have left its answer in the journal.
  if (member.answers.lower_bound(RequestId{request.id()}) == member.answers.end()) {
    for (const uint64_t id : report.reopened_handles()) {
      const pb::Handle* handle = lookup(member.handles, HandleId{id});
      if (handle != nullptr) job_.commits.on_reopened(*handle);
    }
  }
  if (latest > member.reported_through) note_writes(node, report);
  for (const uint64_t file : report.appended_files()) job_.recalls.on_appended(node, FileId{file});
}

void FileRequests::note_writes(NodeId node, const pb::Report& report) {
  pb::Event event;
  event.mutable_reported()->set_node(raw(node));
  *event.mutable_reported()->mutable_written() = report.written();
  if (report.replayed()) salvage_.sort_out(*event.mutable_reported());
  for (const pb::Written& written : event.reported().written()) {
    if (is_placeholder(FileId{written.file()})) start_anew(FileId{written.file()}, true);
  }
  job_.ledger.record(std::move(event));
  for (const pb::Written& written : report.written()) {
    if (written.unprivileged()) drop_set_id(FileId{written.file()});
  }
}

void FileRequests::drop_set_id(FileId file) {
  const Inode* inode = job_.state.find(file);
  if (inode == nullptr || without_set_id(inode->attr.mode()) == inode->attr.mode() ||
      !job_.permissions.owns(*inode)) {
    return;
  }
  job_.commits.make_firm(file);
  job_.ledger.record_with([&](pb::Event& event) {
    event.mutable_attr_set()->set_file(raw(file));
    event.mutable_attr_set()->mutable_change()->set_mode(without_set_id(inode->attr.mode()) &
                                                         ALLPERMS);
  });
}

void FileRequests::open(const CallPtr& call, FileId file, const pb::Open& request) {
  const Inode& inode = regular_file(file);
  require(inode.attr.nlink() > 0 || job_.state.is_in_use(file), ESTALE);
  if (!job_.facts.has_fresh_attrs(call, file)) return;
  const bool changes = request.write() || request.truncate();
  const int reading = request.execute() ? X_OK : R_OK;
  job_.permissions.require_access(inode, (request.read() ? reading : 0) | (changes ? W_OK : 0));
  if (changes && !job_.recalls.has_told_others(call, file)) return;
  if (request.truncate()) {
    resize(call->node, file, {});
    if (call->request.caller().unprivileged()) drop_set_id(file);
    if (!request.write()) job_.commits.commit(file);
  }
  finish_open(call, file, request, false);
}

// Only for large inputs, which gain the most and which a job seldom changes while it reads them.
bool FileRequests::bypasses(NodeId node, FileId file, const pb::Open& request) const {
  constexpr Size kLargeInput = 16_MiB;
  // The kernel cannot mix such handles with others on one file.
  if (const auto* handles = lookup(job_.state.openers(file).nodes, node))
    return handles->bypassing > 0;
  const Inode& inode = job_.state.inode(file);
  return request.can_bypass() && !request.write() && !inode.touched &&
         job_.state.is_at_rest(inode) && Size{inode.attr.size()} >= kLargeInput;
}

void FileRequests::finish_open(const CallPtr& call, FileId file, const pb::Open& request,
                               bool created) {
  const bool bypass = bypasses(call->node, file, request);
  job_.ledger.record_with([&](pb::Event& event) {
    *event.mutable_opened() = handle_for(call->node, file, request);
    event.mutable_opened()->set_bypass(bypass);
    event.mutable_opened()->set_opened_after(raw(job_.state.last_step()));
  });
  if (request.write()) {
    job_.recalls.note_writer(file, call->node);
    job_.commits.on_opened();
  }
  pb::Reply reply = job_.describe(call, file);
  reply.set_created(created);
  reply.set_bypass(bypass);
  if (reply.alone() && !request.write()) {
    *reply.mutable_layout() = layout_of(job_.state, job_.global.paths(), file, kWholeFile);
  }
  job_.sessions.answer(call, std::move(reply));
}

// A new body takes the old one's place by a rename, which must change nothing but the contents.
bool FileRequests::can_rewrite(FileId file) const {
  const Inode& inode = job_.state.inode(file);
  const Inode* dir = job_.state.find(inode.name.dir);
  const Body* body = job_.state.find(inode.body);
  return (body == nullptr || !body->hidden || !body->commits.empty()) &&
         job_.state.openers(file).bypassing == 0 && inode.attr.nlink() == 1 &&
         job_.state.file_at(name_in(inode.name.dir, inode.name.name)) == file &&
         job_.permissions.owns(inode) && job_.permissions.is_in_group(inode.attr.gid()) &&
         job_.permissions.allows(*dir, W_OK | X_OK);
}

// MPI-IO, among others, has one rank create and close a file before all of them open it. What they
// write is then as new as the file: it can drain at once, and appear in one step.
bool FileRequests::is_placeholder(FileId file) const {
  constexpr Duration kJustMade = 10s;
  const Inode* inode = job_.state.find(file);
  if (inode == nullptr || inode->attr.size() != 0 || !inode->is_made_by_job() ||
      raw(inode->body) != raw(file) ||
      job_.ledger.time() - stamp_from(inode->attr.ctime()) > kJustMade) {
    return false;
  }
  const Body* body = job_.state.find(inode->body);
  // Writes that are reported late may belong before a truncation, or to a commit.
  const auto is_plain = [](const Layer& layer) {
    return !layer.cap && layer.until == Stamp{} && layer.size == Offset{};
  };
  const auto appends = [](const auto& node) { return node.second.appending > 0; };
  return body != nullptr && !body->layers.back().is_changed() &&
         std::ranges::all_of(body->layers, is_plain) && job_.state.loose_commits(file).empty() &&
         can_rewrite(file) && std::ranges::none_of(job_.state.openers(file).nodes, appends);
}

void FileRequests::start_anew(FileId file, bool over_empty) {
  job_.commits.make_firm(file);
  job_.ledger.record_with([&](pb::Event& event) {
    event.mutable_resized()->set_file(raw(file));
    event.mutable_resized()->set_new_body(job_.state.next_id());
    event.mutable_resized()->set_over_empty(over_empty);
  });
}

void FileRequests::resize(NodeId node, FileId file, Offset size) {
  job_.recalls.note_writer(file, node);
  const bool contended = job_.recalls.is_contended(file);
  if (size == Offset{} && !contended && can_rewrite(file)) return start_anew(file, false);
  job_.ledger.record_with([&](pb::Event& event) {
    event.mutable_resized()->set_file(raw(file));
    event.mutable_resized()->set_size(size.bytes);
    event.mutable_resized()->set_contended(contended);
  });
}

void FileRequests::close(const CallPtr& call, const pb::Close& request) {
  const pb::Handle* found =
      lookup(job_.state.member(call->node).handles, HandleId{request.handle()});
  if (found == nullptr) return job_.sessions.answer(call);
  const pb::Handle handle = *found;
  const bool dirty = request.dirty() && handle.write();
  if (request.last()) {
    release(handle, dirty);
    return job_.sessions.answer(call);
  }
  if (dirty) job_.commits.on_close(handle);
  if (request.has_lock_owner())
    locks_.unlock_all(FileId{handle.file()}, call->node, request.lock_owner());
  locks_.note_close(handle);
  job_.sessions.answer(call);
}

void FileRequests::release(const pb::Handle& handle, bool dirty) {
  const FileId file{handle.file()};
  if (handle.write()) job_.commits.on_last_close(handle, dirty);
  // A file may be created through a descriptor that cannot write.
  if (job_.state.openers(file).writing_nodes == 0) job_.commits.commit(file);
  job_.ledger.record_with([&](pb::Event& event) { *event.mutable_released() = handle; });
  job_.recalls.on_released(NodeId{handle.node()}, file);
  overlaps_.on_released(file);
  locks_.wake_waiters(file);
}

void FileRequests::close_all(NodeId node) {
  job_.reservations.on_gone(node);
  salvage_.finish(node);
  stage_syncs_.on_gone(node);
  const auto& handles = job_.state.member(node).handles;
  while (!handles.empty()) release(pb::Handle(handles.begin()->second), false);
}

void FileRequests::sync(const CallPtr& call, const pb::Sync& request) {
  const FileId file{request.file()};
  if (!job_.recalls.has_all_writes(call, file) || !job_.reservations.knows_all_in(call, file))
    return;
  job_.commits.commit(file);
  // A directory's sync is for its entries, those of files that are still open included.
  if (job_.state.inode(file).is_directory()) job_.commits.commit_new_files_in(file);
  request.stage_only() ? sync_to_stages(call) : sync_to_global(call);
}

// If a stage or a partner cannot help, global is the next safe place.
void FileRequests::sync_to_stages(const CallPtr& call) {
  const StepId last = job_.state.last_step();
  job_.commits.keep_apart_through(last);
  const Join synced([this, call, last](const Result<void>& result) {
    if (!result) return sync_to_global(call);
    job_.commits.on_synced(last);
    job_.sessions.answer(call);
  });
  job_.ledger.sync_locally(synced.part());
  stage_syncs_.sync(synced);
}

void FileRequests::sync_to_global(const CallPtr& call) {
  job_.commits.freeze_through(job_.state.last_step());
  // Renaming or removing a file that was never published is in no step, only in the journal.
  const Join synced(job_.sessions.answerer(call));
  job_.ledger.make_durable(synced.part());
  job_.demand.await_log(Demand::Urgency::overrides_rate, synced);
}

void FileRequests::locate(const CallPtr& call, const pb::Span& span) {
  const FileId file{span.file()};
  regular_file(file);
  require(span.begin() <= span.end() && Offset{span.end()} <= kMaxOffset, EINVAL);
  if (!job_.recalls.has_all_writes(call, file)) return;
  pb::Reply reply = job_.describe(call, file);
  // A node that is alone keeps the answer, so it gets what follows as well.
  const Range range{Offset{span.begin()}, reply.alone() ? kMaxOffset : Offset{span.end()}};
  *reply.mutable_layout() = layout_of(job_.state, job_.global.paths(), file, range);
  job_.sessions.answer(call, std::move(reply));
}

void FileRequests::append(const CallPtr& call, FileId file) {
  require(job_.state.openers(file).writes(call->node), EBADF);
  if (!job_.recalls.has_append_turn(call, file)) return;
  job_.sessions.answer(call, job_.describe(call, file));
}

// No space is set aside on global: a shortage shows when the data drains, as for any write.
void FileRequests::allocate(const CallPtr& call, const pb::Allocate& request) {
  const FileId file{request.span().file()};
  const Inode& inode = regular_file(file);
  const Range range{Offset{request.span().begin()}, Offset{request.span().end()}};
  require(job_.state.openers(file).writes(call->node), EBADF);
  require(!range.empty(), EINVAL);
  require(range.end <= job_.global.capabilities().max_file_size, EFBIG);
  require(!request.punch() || job_.global.capabilities().holes, EOPNOTSUPP);
  if (!job_.recalls.has_all_writes(call, file) || !job_.recalls.has_told_others(call, file)) return;

  const Offset size{inode.attr.size()};
  if (request.punch() && range.begin < size) {
    job_.ledger.record_with([&](pb::Event& event) {
      event.mutable_punched()->set_file(raw(file));
      event.mutable_punched()->set_begin(range.begin.bytes);
      event.mutable_punched()->set_end(std::min(range.end, size).bytes);
    });
  }
  if (!request.keep_size() && range.end > size) {
    // Not as a truncation, which would cut off what another node writes further on meanwhile.
    job_.ledger.record_with([&](pb::Event& event) {
      event.mutable_resized()->set_file(raw(file));
      event.mutable_resized()->set_size(range.end.bytes);
    });
  }
  job_.sessions.answer(call, job_.describe(call, file));
}

}  // namespace warren

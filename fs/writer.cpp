#include "writer.h"

namespace warren {
namespace {

// A view that grows past this is cheaper to ask for again.
constexpr size_t kLargestView = 65536;
// A drain that lets no write through for this long after an error is held up by that error.
constexpr Duration kStuck = 1s;

}  // namespace

Writer::Writer(Scheduler& scheduler, Link& link, JobClock& clock, Stage& stage, Reporter& reporter,
               PartnerCopier& copier, OpenFiles& files)
    : scheduler_(scheduler),
      link_(link),
      clock_(clock),
      stage_(stage),
      reporter_(reporter),
      copier_(copier),
      files_(files),
      lanes_(scheduler, stage, clock, *this),
      limit_alarm_(scheduler, [this] { on_room(); }) {}

void Writer::set_limit(Size limit) {
  limit_ = limit;
  if (written_ < limit_) on_room();
}

void Writer::start(NodeId self, Offset max_file_size, bool has_lanes) {
  has_lanes_ = has_lanes;
  self_ = self;
  max_file_size_ = max_file_size;
}

bool Writer::fits(Offset offset, Bytes data) const {
  return offset <= max_file_size_ && size_of(data) <= max_file_size_ - offset;
}

bool Writer::has_room(Bytes data) {
  const bool limited = written_ >= limit_;
  const bool room = !limited && stage_.has_room_for(size_of(data));
  if (std::exchange(reported_throttled_, is_throttled()) != is_throttled()) reporter_.send_soon();
  if (limited && !throttled_.empty() && !limit_alarm_.is_set()) {
    reporter_.send_soon();  // Its answer brings a new limit.
    limit_alarm_.ring_within(20ms);
  }
  return room && allowance_.covers(size_of(data));
}

void Writer::ask_for_allowance(const WaitingPtr& waiting) {
  const Write& write = waiting->write;
  const Handle* handle = files_.find(write.handle);
  const FileId file = handle != nullptr && !write.append ? handle->file->id : FileId{};
  allowance_.ask(file, {write.offset, write.offset + size_of(write.data)},
                 [this, waiting](const Result<void>& granted) {
                   if (!granted && std::erase(throttled_, waiting) > 0) waiting->done(granted);
                   on_room();
                 });
}

void Writer::note_dirty(Handle& handle) {
  if (std::exchange(handle.closed_dirty, false)) reporter_.note_reopened(handle.id);
  handle.dirty = true;
}

void Writer::on_staged(OpenFile& file, Extent extent, Reporter::Origin origin) {
  extent.node = self_;
  written_ += extent.range.length();
  allowance_.spend(extent.range.length());
  file.size = std::max(file.size, extent.range.end);
  file.outdate_permit_view();
  if (file.view) {
    file.view->extents.insert(extent, [](const Extent&) {});
    file.view->size = file.size;
    file.view->untouched = false;
    if (file.view->extents.count() > kLargestView) file.view.reset();
  }
  reporter_.add(file.id, extent, origin);
  files_.note_change(file);
}

bool Writer::on_lane_write(const StagedWrite& write) {
  const OpenFilePtr file = files_.find(write.file);
  if (!file || !file->is_written_past_kernel() || write.extent.range.end > max_file_size_)
    return false;
  preloaded_ += write.extent.range.length();
  const Instant now = scheduler_.now();
  // Nobody has held the write back until its stamp was surely past.
  const Duration error = file->alone ? 0s : clock_.latest(now) - clock_.earliest(now);
  on_staged(*file, write.extent, {file->alone, file->permit->unprivileged, error});
  return true;
}

bool Writer::is_alone_with(FileId file) const {
  const OpenFilePtr open = files_.find(file);
  return open && open->alone;
}

bool Writer::allows_lanes(Size size) const {
  return has_lanes_ && !allowance_.is_enforced() && !stage_.is_full() && written_ + size < limit_;
}

void Writer::stage(Handle& handle, Offset offset, Bytes data, const Write& write) {
  OpenFile& file = *handle.file;
  if (!write.from_mapping) note_dirty(handle);
  handle.dirty = true;
  stage_.append(
      file.id, offset, data, [this] { return lanes_.next_stamp(); },
      [&](const Extent& extent) {
        on_staged(file, extent, {file.alone, write.unprivileged});
      });
  copier_.on_write();
  if (file.served && handle.through_cache && !write.from_mapping) {
    file.served->on_write_through(offset, data);
    files_.trim_served(handle.file);
  }
}

std::optional<Stamp> Writer::stage_creation(FileId file) {
  if (!throttled_.empty() || !stage_.has_room_for(Size{1})) return std::nullopt;
  const Stamp stamp = lanes_.next_stamp();
  stage_.append_creation(file, stamp);
  return stamp;
}

bool Writer::write_at_once(const Write& write) {
  Handle* handle = files_.find(write.handle);
  if (handle == nullptr || !throttled_.empty()) return false;
  const OpenFile& file = *handle->file;
  if (write.from_mapping && file.served) return false;
  if (!file.alone) {
    const Instant now = scheduler_.now();
    if (write.append || file.writers == file.appenders ||
        clock_.earliest(now) < clock_.latest(now) || clock_.earliest(now) <= clock_.last_stamp()) {
      return false;
    }
  }
  const Offset offset = write.append ? file.size : write.offset;
  if (!fits(offset, write.data) || !has_room(write.data)) return false;
  stage(*handle, offset, write.data, write);
  return true;
}

void Writer::write(const Write& write, Abandoned abandoned, Callback<void> done) {
  Handle* handle = files_.find(write.handle);
  if (handle == nullptr) return done(Error{EBADF});
  const auto copy_part = [&](Range part, Callback<void> part_done) {
    auto waiting = std::make_shared<Waiting>(Waiting{write, {}, abandoned, std::move(part_done)});
    waiting->write.offset = part.begin;
    waiting->write.data =
        write.data.subspan((part.begin - write.offset).bytes, part.length().bytes);
    // It may lie where the stage will put the next write.
    waiting->data.assign(as_text(waiting->write.data));
    waiting->write.data = waiting->data;
    return waiting;
  };
  if (!write.from_mapping || !handle->file->served) {
    throttled_.push_back(
        copy_part({write.offset, write.offset + size_of(write.data)}, std::move(done)));
    return on_room();
  }
  const Join join(std::move(done));
  for (const Range changed : handle->file->served->on_write_back(write.offset, write.data)) {
    throttled_.push_back(copy_part(changed, join.part()));
  }
  on_room();
  join({});
}

void Writer::on_room() {
  has_room({});
  while (!throttled_.empty()) {
    const WaitingPtr waiting = throttled_.front();
    if (!*waiting->abandoned && !allowance_.covers(size_of(waiting->write.data)))
      return ask_for_allowance(waiting);
    if (!*waiting->abandoned && !has_room(waiting->write.data)) return;
    throttled_.pop_front();
    submit(waiting);
  }
}

void Writer::submit(const WaitingPtr& waiting) {
  const Write& write = waiting->write;
  Handle* handle = files_.find(write.handle);
  if (*waiting->abandoned || handle == nullptr) return waiting->done(Error{EINTR});
  if (write.append && !handle->file->alone) return append_in_turn(waiting, handle->file->id);
  const Offset offset = write.append ? handle->file->size : write.offset;
  if (!fits(offset, write.data)) return waiting->done(Error{EFBIG});
  stage(*handle, offset, write.data, write);
  finish(*handle, waiting);
}

void Writer::append_in_turn(const WaitingPtr& waiting, FileId file) {
  pb::Request request;
  request.set_append(raw(file));
  files_.call(std::move(request), [this, waiting, file](const Result<pb::Reply>& reply) {
    if (!reply) return waiting->done(reply.error());
    const Write& write = waiting->write;
    Handle* handle = files_.find(write.handle);
    const Offset end{reply->attr().size()};
    // The turn must not be held while waiting for room, nor count if this node wrote meanwhile.
    if (handle == nullptr || *waiting->abandoned || !has_room(write.data) ||
        RequestId{reply->id()} < handle->file->changed_before) {
      reporter_.note_appended(file);
      throttled_.push_back(waiting);
      return on_room();
    }
    if (fits(end, write.data)) stage(*handle, end, write.data, write);
    reporter_.note_appended(file);
    if (!fits(end, write.data)) return waiting->done(Error{EFBIG});
    outwait_clock([waiting] { waiting->done({}); });
  });
}

void Writer::finish(const Handle& handle, const WaitingPtr& waiting) {
  const OpenFile& file = *handle.file;
  // Stores to a mapping are not ordered against other nodes' writes.
  if (file.alone || (waiting->write.from_mapping && file.writers > file.appenders))
    return waiting->done({});
  const auto done = [this, waiting] { outwait_clock([waiting] { waiting->done({}); }); };
  if (file.writers > file.appenders) return done();
  // The coordinator does not recall from a node that was only going to append.
  link_.call({}, [done](const Result<pb::Reply>&) { done(); });
}

void Writer::outwait_clock(Task done) {
  const Instant now = scheduler_.now();
  const Duration wait = clock_.last_stamp() - clock_.earliest(now);
  if (wait < 0s) return done();
  if (clock_.is_stale(now)) reporter_.send_soon();
  // A thousandth more covers the drift meanwhile.
  scheduler_.after(wait + wait / 1000 + 1ns, std::move(done));
}

void Writer::on_drain_error(const Error& error) {
  scheduler_.after(kStuck, [this, error, written = written_] {
    if (!is_throttled() || written_ != written) return;
    for (const WaitingPtr& waiting : std::exchange(throttled_, {})) waiting->done(error);
  });
}

}  // namespace warren

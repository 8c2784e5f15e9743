#include "open_files.h"

#include "warren/lookup.h"
#include "warren/posix.h"

namespace warren {
namespace {
constexpr Size kMostServedPerFile = 32_MiB;
}

Handle* OpenFiles::find(HandleId id) { return lookup(handles_, id); }

OpenFilePtr OpenFiles::find(FileId id) const {
  const OpenFilePtr* file = lookup(files_, id);
  return file != nullptr ? *file : nullptr;
}

OpenFilePtr OpenFiles::use(FileId id) {
  OpenFilePtr& file = files_[id];
  if (!file) file = std::make_shared<OpenFile>(OpenFile{.id = id});
  ++file->users;
  return file;
}

void OpenFiles::stop_using(const OpenFilePtr& file) {
  if (--file->users == 0) files_.erase(file->id);
}

void OpenFiles::lose_solitude(OpenFile& file) {
  file.alone = false;
  ++file.sharings;
  file.drop_view();
}

void OpenFiles::learn(OpenFile& file, const pb::Reply& reply) {
  file.write_through = reply.write_through();
  if (!reply.alone()) return lose_solitude(file);
  if (RequestId{reply.id()} < file.changed_before || file.resizing > 0) return;
  // An outsider has changed it.
  if (file.size != Offset{reply.attr().size()}) file.drop_view();
  file.alone = true;
  file.size = Offset{reply.attr().size()};
}

RequestId OpenFiles::call(pb::Request request, Link::Answer answer) {
  return link_.call(std::move(request),
                    [this, answer = std::move(answer)](Result<pb::Reply> reply) {
                      if (const OpenFilePtr file = reply ? find(FileId{reply->file()}) : nullptr)
                        learn(*file, *reply);
                      answer(std::move(reply));
                    });
}

void OpenFiles::resize(FileId id, pb::Request request, Link::Answer answer) {
  const OpenFilePtr file = use(id);
  lose_solitude(*file);
  note_change(*file);
  ++file->resizing;
  link_.call(std::move(request), [this, file, answer = std::move(answer)](Result<pb::Reply> reply) {
    --file->resizing;
    if (reply) learn(*file, *reply);
    answer(std::move(reply));
    stop_using(file);
  });
}

void OpenFiles::open(pb::Request request, Callback<Opened> done) {
  pb::Open& open =
      request.has_make() ? *request.mutable_make()->mutable_open() : *request.mutable_open();
  open.set_handle(raw(new_handle()));
  // While it is in use, the node remembers changes that the answer may not know of.
  const OpenFilePtr known = request.has_make() ? nullptr : use(FileId{open.file()});
  const auto on_reply = [this, open, known, done = std::move(done)](Result<pb::Reply> reply) {
    if (reply) return done(add(open, known, std::move(*reply)));
    if (known) stop_using(known);
    done(reply.error());
  };
  if (known && open.truncate()) return resize(known->id, std::move(request), on_reply);
  call(std::move(request), on_reply);
}

OpenFiles::Opened OpenFiles::add(const pb::Open& open, const OpenFilePtr& known, pb::Reply reply) {
  const OpenFilePtr file = known ? known : use(FileId{reply.file()});
  file->drop_view();  // Close-to-open, for changes from outside the job.
  if (!known) {
    lose_solitude(*file);
    file->write_through = reply.write_through();
    reply.created() ? learn(*file, reply) : note_change(*file);
  }
  // A repeated answer does not say whether it created the file.
  add_handle(file, open, !known);
  return {std::move(reply), HandleId{open.handle()}};
}

void OpenFiles::add_handle(const OpenFilePtr& file, const pb::Open& open, bool created) {
  const bool append = open.write() && open.append();
  handles_[HandleId{open.handle()}] = {.id = HandleId{open.handle()},
                                       .file = file,
                                       .write = open.write(),
                                       .append = append,
                                       .dirty = created || open.truncate()};
  ++file->handles;
  file->writers += open.write() ? 1 : 0;
  file->appenders += append ? 1 : 0;
  if (!open.write() || !open.read()) return;
  file->may_be_mapped_for_writing = true;
  // The kernel drops its pages at this open, so it has none without a copy.
  if (!file->alone && !file->served) file->served.emplace(page_size());
}

void OpenFiles::flush(HandleId id, uint64_t lock_owner, Callback<void> done) {
  Handle& handle = handles_.at(id);
  const bool unlocks = handle.file->lock_owners.erase(lock_owner) != 0;
  if (!handle.dirty && !unlocks && !handle.has_locked) return done({});
  pb::Request request;
  pb::Close& close = *request.mutable_close();
  close.set_handle(raw(id));
  close.set_dirty(handle.dirty);
  if (unlocks) close.set_lock_owner(lock_owner);
  if (std::exchange(handle.dirty, false)) handle.closed_dirty = true;
  link_.call(std::move(request), without_value(std::move(done)));
}

void OpenFiles::release(HandleId id) {
  const Handle handle = std::move(handles_.extract(id).mapped());
  OpenFile& file = *handle.file;
  file.writers -= handle.write ? 1 : 0;
  file.appenders -= handle.append ? 1 : 0;
  // The coordinator stops warning a node that has closed a file.
  const bool last = --file.handles == 0;
  if (last) {
    lose_solitude(file);
    if (std::exchange(file.kernel_keeps_attrs, false)) kernel_.forget_attrs(file.id);
  }
  pb::Request request;
  request.mutable_close()->set_handle(raw(id));
  request.mutable_close()->set_dirty(handle.dirty);
  request.mutable_close()->set_last(true);
  // In a series of creates, it can go with the next close.
  const Duration delay = handle.next_create ? 20ms : 1ms;
  handle.has_locked ? link_.tell(std::move(request)) : link_.mention(std::move(request), delay);
  // Answers that are on their way may still say that the node is alone.
  if (last) file.changed_before = link_.next_request();
  stop_using(handle.file);
}

void OpenFiles::share(FileId id, Task done) {
  const OpenFilePtr file = find(id);
  if (!file) return done();
  lose_solitude(*file);
  if (std::exchange(file->kernel_keeps_attrs, false)) kernel_.forget_attrs(id);
  if (!file->may_be_mapped_for_writing || file->served) return done();
  file->served.emplace(page_size());
  kernel_.forget_pages(id, std::move(done));
}

void OpenFiles::trim_served(const OpenFilePtr& file) {
  if (file->served->memory() < kMostServedPerFile || std::exchange(file->trimming_served, true))
    return;
  kernel_.forget_pages(file->id, [file, generation = file->served->start_generation()] {
    file->served->forget_before(generation);
    file->trimming_served = false;
  });
}

}  // namespace warren

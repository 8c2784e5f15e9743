#include "page_cache.h"

#include "warren/lookup.h"

namespace warren {
namespace {

OpenFile::Pages pages_as_of(const OpenFile& file, const pb::Reply& reply) {
  return {reply.attr().ctime(), Offset{reply.attr().size()},
          file.alone && reply.alone() ? std::optional(file.sharings) : std::nullopt};
}

}  // namespace

bool PageCache::on_opened(Handle& handle, const pb::Reply& reply, bool quiet_reader) {
  OpenFile& file = *handle.file;
  if (file.handles == 1) file.pages = pages_as_of(file, reply);
  file.uses_cache = file.uses_cache || handle.through_cache;
  if (quiet_reader) handle.version = reply.attr().ctime();
  const int64_t* cached = lookup(versions_, file.id);
  if (cached != nullptr && *cached == handle.version) return true;
  versions_.erase(file.id);
  return false;
}

// Its open has returned by now, and so has dropped all that it was to.
void PageCache::on_read(const Handle& handle) {
  if (handle.version) versions_[handle.file->id] = *handle.version;
}

bool PageCache::is_current(const OpenFile& file, const pb::Reply& reply) {
  return !(file.uses_cache || file.paged_in) || file.pages.ctime == reply.attr().ctime() ||
         (file.alone && file.pages.sharings == file.sharings);
}

void PageCache::make_current(const OpenFilePtr& file, const pb::Reply& reply, Task done) {
  if (!file || is_current(*file, reply)) return done();
  if (auto* waiting = lookup(renewals_, file->id))
    return waiting->push_back([=, this] { make_current(file, reply, done); });
  const OpenFile::Pages pages = pages_as_of(*file, reply);
  // Only the answer itself can make the file shorter.
  if (pages.size < std::max(file->pages.size, file->size)) {
    file->pages = pages;
    return done();
  }
  renewals_[file->id].push_back(std::move(done));
  session_.renew_pages(file->id, pages.size, [this, file, pages] {
    file->pages = pages;
    const auto ended = renewals_.extract(file->id);
    for (const Task& waiter : ended.mapped()) waiter();
  });
}

}  // namespace warren

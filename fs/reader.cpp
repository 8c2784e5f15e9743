#include "reader.h"

#include <spdlog/spdlog.h>
#include <unistd.h>

namespace warren {
namespace {

void add_zeros(Slices& slices, Size count) {
  static const std::vector<char> kZeros(kChunkSize.bytes);
  for (; count > Size{}; count -= size_of(slices.parts.back())) {
    slices.parts.emplace_back(kZeros.data(), std::min(count, kChunkSize).bytes);
  }
}

// The least range that holds all of `range` that no extent covers.
Range span_of_gaps(Range range, std::span<const Extent> extents) {
  for (auto it = extents.begin(); it != extents.end() && it->range.begin == range.begin; ++it) {
    range.begin = it->range.end;
  }
  for (auto it = extents.rbegin(); it != extents.rend() && it->range.end == range.end; ++it) {
    range.end = it->range.begin;
  }
  return range;
}

// One part of a read, from one view.
struct Part {
  Range range;
  std::vector<Extent> extents;
  Slices staged;
  Range backed;                    // What has been read from global.
  std::shared_ptr<char[]> buffer;  // NOLINT(*-avoid-c-arrays): it is not to be zeroed.

  void add_gap(Slices& slices, Range gap) const {
    if (gap.empty()) return;
    const Range from_global = gap.clip(backed);
    if (!from_global.empty()) {
      slices.parts.emplace_back(buffer.get() + (from_global.begin - backed.begin).bytes,
                                from_global.length().bytes);
      gap.begin = from_global.end;
    }
    add_zeros(slices, gap.length());
  }

  void add_to(Slices& slices) const {
    Offset at = range.begin;
    for (size_t i = 0; i < extents.size(); ++i) {
      add_gap(slices, {at, extents[i].range.begin});
      extents[i].is_hole() ? add_zeros(slices, extents[i].range.length())
                           : slices.parts.push_back(staged.parts[i]);
      at = extents[i].range.end;
    }
    add_gap(slices, {at, range.end});
    slices.owners.insert(slices.owners.end(), staged.owners.begin(), staged.owners.end());
    slices.owners.emplace_back(buffer);
  }
};

}  // namespace

Reader::Reader(Scheduler& scheduler, OpenFiles& files, Fragments& fragments, GlobalFiles& global)
    : scheduler_(scheduler), files_(files), fragments_(fragments), global_(global) {}

bool Reader::try_again(Patience& patience, const Error& error, bool may_move, Task again) {
  constexpr int kMostMissesInPlace = 3;
  // The time may all have gone into waiting for the coordinator.
  constexpr int kFewestAttempts = 3;
  if (patience.attempts == 0) patience.since = scheduler_.now();
  const bool moved = error.errnum == ESTALE || error.errnum == ENODATA;
  if (moved && !may_move) ++patience.misses_in_place;
  if ((!moved && error.errnum != ETIMEDOUT) || patience.misses_in_place > kMostMissesInPlace ||
      (patience.attempts >= kFewestAttempts && scheduler_.now() - patience.since >= kNodeTimeout)) {
    return false;
  }
  const int attempt = patience.attempts++;
  scheduler_.after(std::min<Duration>(2ms * attempt * attempt, 250ms), std::move(again));
  return true;
}

void Reader::find_view(const OpenFilePtr& file, Range range, Patience patience,
                       const Callback<ViewPtr>& done) {
  if (const ViewPtr& view = file->view;
      view && view->range.begin <= range.begin && range.begin < view->range.end) {
    return done(view);
  }
  pb::Request request;
  request.mutable_locate()->set_file(raw(file->id));
  request.mutable_locate()->set_begin(range.begin.bytes);
  request.mutable_locate()->set_end(range.end.bytes);
  files_.call(std::move(request), [=, this](const Result<pb::Reply>& reply) {
    reply ? make_view(file, *reply, patience, done) : done(reply.error());
  });
}

void Reader::make_view(const OpenFilePtr& file, const pb::Reply& reply, Patience patience,
                       const Callback<ViewPtr>& done) {
  const pb::Layout& layout = reply.layout();
  const auto extents = attempt([&] { return decode(layout.extents()); });
  if (!extents) return done(extents.error());
  const auto view =
      std::make_shared<View>(View{.range = {Offset{layout.begin()}, Offset{layout.end()}},
                                  .size = Offset{layout.size()},
                                  .untouched = layout.untouched(),
                                  .sources = layout.sources(),
                                  .backed_until = Offset{layout.backed_until()}});
  for (const Extent& extent : *extents) view->extents.insert(extent, [](const Extent&) {});
  const auto finish = [file, view, done, id = RequestId{reply.id()}, alone = file->alone,
                       sharings = file->sharings] {
    if (alone && file->sharings == sharings && id >= file->changed_before) file->view = view;
    done(view);
  };
  if (!layout.has_backing()) return finish();
  const pb::Backing& backing = layout.backing();
  const pb::Backing& known = file->backing_description;
  if (file->backing && known.body() == backing.body() && known.changed() == backing.changed() &&
      same_file(known.identity(), backing.identity())) {
    view->backing = file->backing;
    return finish();
  }
  global_.open(backing, [=, this](const Result<std::shared_ptr<BackingFile>>& opened) {
    if (opened) {
      view->backing = file->backing = *opened;
      file->backing_description = backing;
      return finish();
    }
    const auto left = std::make_shared<Patience>(patience);
    const auto again = [=, this] { find_view(file, view->range, *left, done); };
    if (!try_again(*left, opened.error(), backing.may_move(), again)) done(opened.error());
  });
}

void Reader::prepare(const OpenFilePtr& file, const pb::Reply& reply, Callback<void> done) {
  if (!reply.has_layout()) return done({});
  // Opening it anew is what makes an NFS client look for changes.
  if (reply.layout().untouched()) file->backing.reset();
  make_view(file, reply, {}, without_value(std::move(done)));
}

std::shared_ptr<BackingFile> Reader::plain_source(const OpenFile& file) {
  return file.view && file.view->untouched && !file.served ? file.view->backing : nullptr;
}

void Reader::read(const OpenFilePtr& file, Range range, bool for_cache, Callback<Slices> done) {
  const auto finish = [=, this, done = std::move(done)](Result<Slices> slices) {
    if (slices && for_cache && file->served) {
      std::string pages;
      for (const Bytes part : slices->parts) pages += as_text(part);
      pages.resize(range.length().bytes);
      file->served->on_read(range.begin, pages);
      files_.trim_served(file);
    }
    done(std::move(slices));
  };
  continue_reading(std::make_shared<Reading>(Reading{file, range, {}, {}, finish}));
}

void Reader::continue_reading(const ReadingPtr& reading) {
  if (reading->rest.empty()) return reading->done(std::move(reading->slices));
  find_view(reading->file, reading->rest, {}, [this, reading](const Result<ViewPtr>& view) {
    view ? read_part(reading, *view) : reading->done(view.error());
  });
}

void Reader::read_part(const ReadingPtr& reading, const ViewPtr& view) {
  const bool untouched = view->untouched;
  if (!untouched) reading->rest.end = std::min(reading->rest.end, view->size);
  if (reading->rest.empty()) return continue_reading(reading);
  const auto part = std::make_shared<Part>(Part{.range = reading->rest.clip(view->range)});
  part->extents = view->extents.within(part->range);

  const Join join([=, this](const Result<void>& result) {
    if (result) {
      if (untouched && part->backed.end < part->range.end) {
        reading->rest.end = part->range.end = std::max(part->backed.end, part->range.begin);
      }
      part->add_to(reading->slices);
      reading->rest.begin = part->range.end;
      return continue_reading(reading);
    }
    if (reading->file->view == view) reading->file->view.reset();
    if (try_again(reading->patience, result.error(), false,
                  [=, this] { continue_reading(reading); }))
      return;
    spdlog::warn("a read failed: {}", result.error().message);
    reading->done(Error{result.error().errnum == ESTALE ? ESTALE : EIO, result.error().message});
  });
  const Range wanted = span_of_gaps(part->range, part->extents).clip({{}, view->backed_until});
  if (view->backing && !wanted.empty()) {
    part->buffer.reset(new char[wanted.length().bytes]);
    view->backing->read(wanted.begin, {part->buffer.get(), wanted.length().bytes},
                        [part, wanted, done = join.part()](const Result<Size>& count) {
                          if (count) part->backed = {wanted.begin, wanted.begin + *count};
                          count ? done({}) : done(count.error());
                        });
  }
  fragments_.gather(part->extents, view->sources, [part, join](Result<Slices> staged) {
    if (staged) part->staged = std::move(*staged);
    staged ? join({}) : join(staged.error());
  });
}

void Reader::seek(const OpenFilePtr& file, Offset offset, int whence,
                  const Callback<Offset>& done) {
  find_view(file, {offset, kMaxOffset}, {}, [=, this](const Result<ViewPtr>& view) {
    if (!view) return done(view.error());
    offset < (*view)->size ? seek_in(file, *view, offset, whence, done) : done(Error{ENXIO});
  });
}

// Walks extents and the gaps between them, asking global about each gap.
void Reader::seek_in(const OpenFilePtr& file, const ViewPtr& view, Offset offset, int whence,
                     const Callback<Offset>& done) {
  const bool wants_hole = whence == SEEK_HOLE;
  for (;;) {
    if (offset >= view->size) return wants_hole ? done(view->size) : done(Error{ENXIO});
    if (offset >= view->range.end) return seek(file, offset, whence, done);
    const auto next = view->extents.first_from(offset);
    if (next && next->range.begin == offset) {
      if (next->is_hole() == wants_hole) return done(offset);
      offset = next->range.end;
      continue;
    }
    const Offset gap_end =
        std::min({next ? next->range.begin : kMaxOffset, view->range.end, view->size});
    const Offset backed_end = view->backing ? std::min(gap_end, view->backed_until) : offset;
    if (offset >= backed_end) {
      if (wants_hole) return done(offset);
      offset = gap_end;
      continue;
    }
    return view->backing->seek(
        offset, whence, [=, this](const Result<std::optional<Offset>>& found) {
          if (!found) return done(found.error());
          const Offset at = found->value_or(wants_hole ? offset : backed_end);
          at < backed_end ? done(at) : seek_in(file, view, backed_end, whence, done);
        });
  }
}

}  // namespace warren

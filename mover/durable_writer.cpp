#include "durable_writer.h"

#include <fcntl.h>
#include <unistd.h>

#include <cstring>

#include "backing.h"

namespace warren {
namespace {

// Below this, a second descriptor and an aligned copy cost more than the page cache does.
constexpr Size kSmallWrite = 32_KiB;

// The parts as one span, if they lie next to each other in memory.
std::optional<Bytes> joined(std::span<const Bytes> parts) {
  Bytes whole = parts.front();
  for (const Bytes part : parts.subspan(1)) {
    if (part.data() != whole.data() + whole.size()) return std::nullopt;
    whole = {whole.data(), whole.size() + part.size()};
  }
  return whole;
}

off_t to_off(Offset offset) { return static_cast<off_t>(offset.bytes); }

}  // namespace

DurableWriter::DurableWriter(EventLoop& loop, const GlobalDir& dir)
    : loop_(loop), dir_(dir), engine_(IoEngine::create(loop)), small_writes_(loop, dir) {}

DurableWriter::Descriptors DurableWriter::open_descriptors(const Write& write) {
  Descriptors opened;
  if (dir_.is_nfs()) {
    opened.direct = open_backing(dir_, write.backing, O_WRONLY | O_DIRECT);
  } else {
    opened.buffered = open_backing(dir_, write.backing, O_WRONLY);
    if (direct_ && data_size(write) >= kSmallWrite) {
      opened.direct = Fd(::open(opened.buffered.path().c_str(), O_WRONLY | O_DIRECT | O_CLOEXEC));
      if (!opened.direct && errno == EINVAL) direct_ = false;
    }
  }
  const FileStatus status = status_of(opened.any());
  opened.identity = status.identity;
  opened.size = Offset{status.attr.size()};
  return opened;
}

DurableWriter::FilePtr DurableWriter::use_file(const Write& write, Callback<void> opened) {
  FilePtr& entry = files_[BodyId{write.backing.body()}];
  if (!entry) entry = std::make_shared<File>(BodyId{write.backing.body()});
  FilePtr file = entry;
  ++file->users;
  if (file->descriptors) {
    loop_.soon([opened = std::move(opened)] { opened({}); });
    return file;
  }
  file->awaiting_open.push_back(std::move(opened));
  if (file->awaiting_open.size() > 1) return file;
  loop_.in_background([this, &write] { return open_descriptors(write); },
                      [file](Result<Descriptors> descriptors) {
                        if (descriptors) file->descriptors = std::move(*descriptors);
                        for (const auto& waiter : std::exchange(file->awaiting_open, {})) {
                          descriptors ? waiter({}) : waiter(descriptors.error());
                        }
                      });
  return file;
}

void DurableWriter::write(const Write& write, const Task& released,
                          const Callback<pb::Identity>& done) {
  if (dir_.is_local() && data_size(write) < kSmallWrite && only_adds_data(write))
    return small_writes_.write(write, released, done);
  const auto file = std::make_shared<FilePtr>();
  const auto finish = [=, this](const Result<void>& result) {
    Result<pb::Identity> outcome = result ? Result((*file)->descriptors->identity) : result.error();
    leave_file(*file, [done, outcome] { done(outcome); });
  };
  *file = use_file(write, [=, this, &write](const Result<void>& opened) {
    const auto written = [=, this, failures = (*file)->sync_failures](const Result<void>& result) {
      released();
      // A direct write to NFS is stable when it returns.
      if (!result || dir_.is_nfs()) return finish(result);
      // The kernel reports a failed write-back once, perhaps to a sync that was not for this write.
      sync(*file, [=](const Result<void>& synced) {
        if (!synced) return finish(synced);
        finish((*file)->sync_failures == failures ? synced : system_error(EIO, "sync"));
      });
    };
    if (!opened) return written(opened);
    shape(*file, write, [=, this, &write](const Result<void>& shaped) {
      if (!shaped) return written(shaped);
      if (loop_.now() > write.not_after) return written(Error{EAGAIN});
      File& open = **file;
      if (!dir_.is_nfs() || !NfsCachedFile::suits(write))
        return write_extents(*open.descriptors, write, written);
      if (!open.cached) open.cached.emplace(loop_, open.descriptors->direct.path());
      open.cached->write(write, released, finish);
    });
  });
}

// Truncates, punches holes, and extends the file: ext4, under NFS too, runs writes past its end
// one at a time.
void DurableWriter::shape(const FilePtr& file, const Write& write, Callback<void> done) {
  Descriptors& descriptors = *file->descriptors;
  const Offset data_end{write.backing.data_end()};
  const bool extends = descriptors.direct && !write.extents.empty() &&
                       write.extents.back().range.end > descriptors.size &&
                       data_end > write.extents.back().range.end;
  if (extends) descriptors.size = data_end;
  if (write.truncate) descriptors.size = *write.truncate;
  if (!extends && only_adds_data(write)) {
    return done({});
  }
  const auto work = [this, &write, extends, data_end, fd = descriptors.any().get()] {
    require(loop_.now() <= write.not_after, EAGAIN);
    if (write.truncate) check(::ftruncate(fd, to_off(*write.truncate)), "truncate");
    // Unlike ftruncate, this cannot cut off what another node has written further on.
    if (extends) std::ignore = ::fallocate(fd, 0, to_off(data_end) - 1, 1);
    for (const Extent& extent : write.extents) {
      if (!extent.is_hole()) continue;
      check(::fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, to_off(extent.range.begin),
                        static_cast<off_t>(extent.range.length().bytes)),
            "punch a hole");
    }
  };
  loop_.in_background(work, std::move(done));
}

void DurableWriter::write_extents(const Descriptors& file, const Write& write,
                                  const Callback<void>& done) {
  const Join join(done);
  for_each_run(write,
               [&](Range run, std::span<const Bytes> parts) { write_run(file, run, parts, join); });
  join({});
}

void DurableWriter::write_run(const Descriptors& file, Range run, std::span<const Bytes> parts,
                              const Join& join) {
  // NFS takes direct writes of any shape. Elsewhere, partial pages go through the page cache.
  const Size page = page_size();
  Range direct = dir_.is_nfs() ? run : Range{run.begin.ceil(page), run.end.floor(page)};
  if (!file.direct || direct.empty()) direct = {run.end, run.end};

  const Size skew = run.begin - run.begin.floor(page);
  std::optional<Bytes> data = joined(parts);
  const bool aligned = data && reinterpret_cast<uintptr_t>(data->data()) % page.bytes == skew.bytes;
  Buffer buffer;
  if (!data || (!aligned && !direct.empty() && !dir_.is_nfs())) {
    buffer = take_buffer(skew + run.length());
    char* end = buffer.get() + skew.bytes;
    for (const Bytes part : parts) end = std::copy(part.begin(), part.end(), end);
    data = Bytes(buffer.get() + skew.bytes, end);
  }
  for (const Range piece : {Range{run.begin, direct.begin}, direct, Range{direct.end, run.end}}) {
    if (piece.empty()) continue;
    engine_->write(piece == direct ? file.direct : file.buffered, piece.begin,
                   data->subspan((piece.begin - run.begin).bytes, piece.length().bytes),
                   [buffer, part = join.part()](const Result<void>& result) { part(result); });
  }
}

// Large buffers are kept, because touching fresh memory is slower than the disk.
DurableWriter::Buffer DurableWriter::take_buffer(Size size) {
  const auto allocate = [](Size bytes) {
    const Size page = page_size();
    return static_cast<char*>(std::aligned_alloc(page.bytes, Offset{bytes.bytes}.ceil(page).bytes));
  };
  if (size <= kChunkSize / 2 || size > kChunkSize) return {allocate(size), std::free};
  if (spare_buffers_.empty()) spare_buffers_.emplace_back(allocate(kChunkSize), std::free);
  char* buffer = spare_buffers_.back().release();
  spare_buffers_.pop_back();
  return {buffer, [this](char* used) { spare_buffers_.emplace_back(used, std::free); }};
}

// Writes that end during one sync share the next.
void DurableWriter::sync(const FilePtr& file, Callback<void> done) {
  file->awaiting_sync.push_back(std::move(done));
  if (!std::exchange(file->syncing, true)) loop_.soon([this, file] { start_sync(file); });
}

void DurableWriter::start_sync(const FilePtr& file) {
  const auto on_synced =
      [this, file, waiters = std::exchange(file->awaiting_sync, {})](const Result<void>& result) {
        if (!result) ++file->sync_failures;
        file->syncing = !file->awaiting_sync.empty();
        if (file->syncing) start_sync(file);
        for (const auto& waiter : waiters) waiter(result);
      };
  engine_->sync(file->descriptors->any(), on_synced);
}

void DurableWriter::leave_file(const FilePtr& file, Task done) {
  if (--file->users > 0) return done();
  files_.erase(file->body);
  if (dir_.is_nfs()) {
    const auto close = [file] {
      file->cached.reset();
      file->descriptors.reset();
    };
    return loop_.offload(close, std::move(done));
  }
  file->descriptors.reset();
  done();
}

}  // namespace warren

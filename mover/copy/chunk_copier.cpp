#include "chunk_copier.h"

#include <unistd.h>

#include "file_tasks.h"

namespace warren::copying {
namespace {

constexpr Size kInFlight = 32_MiB;
constexpr size_t kFewestBuffers = 2;

}  // namespace

ChunkCopier::ChunkCopier(EventLoop& loop, Context& context, Throttle& throttle)
    : loop_(loop),
      context_(context),
      throttle_(throttle),
      piece_size_(std::min(context.plan.options.buffer_size, context.plan.options.chunk_size)),
      pump_(loop, [this] { pump(); }) {}

void ChunkCopier::prepare() {
  engine_ = IoEngine::create(loop_);
  const size_t buffers = std::max(kFewestBuffers, kInFlight.bytes / piece_size_.bytes);
  memory_ = allocate_buffer(piece_size_ * buffers);
  for (size_t i = 0; i < buffers; ++i)
    spare_buffers_.push_back(memory_.get() + i * piece_size_.bytes);
}

void ChunkCopier::open(Chunk& chunk) {
  chunk.source = open_large_source(chunk.site);
  // A direct read must not run into the end of the file.
  const bool whole_pages = chunk.rest.end == chunk.rest.end.floor(page_size());
  set_direct(chunk.source, whole_pages && chunk.site.options().direct);
  chunk.target = open_large_draft(chunk.site, O_WRONLY);
  chunk.direct = set_direct(chunk.target, true);
  if (chunk.direct && whole_pages && !chunk.site.options().direct &&
      !chunk.site.task().draft().sparse()) {
    chunk.cached = CachedSpan::map(chunk.source, chunk.rest);
  }
}

void ChunkCopier::copy(Site& site, Task done) {
  if (!engine_) prepare();
  const msg::Span& span = site.task().span();
  const auto chunk =
      std::make_shared<Chunk>(Chunk{site, std::move(done), {{span.begin()}, {span.end()}}});
  loop_.in_background([chunk] { open(*chunk); },
                      [this, chunk](const Result<void>& opened) {
                        chunk->result = opened;
                        if (!opened) return close(chunk);
                        ready_.push_back(chunk);
                        pump_.ring_soon();
                      });
}

// One piece at a time waits for the throttle, so that small files get their turn there.
void ChunkCopier::pump() {
  while (!ready_.empty() && !awaits_throttle_ && !spare_buffers_.empty()) {
    char* const buffer = spare_buffers_.back();
    spare_buffers_.pop_back();
    const ChunkPtr chunk = ready_.front();
    const Range piece = chunk->rest.clip({chunk->rest.begin, chunk->rest.begin + piece_size_});
    chunk->rest.begin = piece.end;
    if (chunk->rest.empty()) ready_.pop_front();
    ++chunk->pieces_out;
    awaits_throttle_ = true;
    throttle_.admit(piece.length(), [=, this] {
      awaits_throttle_ = false;
      pump_.ring_soon();
      read(chunk, piece, buffer);
    });
  }
}

void ChunkCopier::read(const ChunkPtr& chunk, Range piece, char* buffer) {
  if (!chunk->result) return end_piece(chunk, buffer, {});
  if (chunk->cached) return write(chunk, piece, buffer);
  engine_->read(chunk->source, piece.begin, {buffer, piece.length().bytes},
                [=, this](const Result<Size>& got) {
                  if (!got) return end_piece(chunk, buffer, got.error());
                  if (*got != piece.length())
                    return end_piece(chunk, buffer, attempt([] { fail_as_changed(); }));
                  write(chunk, piece, buffer);
                });
}

void ChunkCopier::write(const ChunkPtr& chunk, Range piece, char* buffer) {
  if (!context_.lease.holds()) {
    return loop_.in_background([this] { context_.lease.await(); },
                               [=, this](const Result<void>& renewed) {
                                 renewed ? write(chunk, piece, buffer)
                                         : end_piece(chunk, buffer, renewed);
                               });
  }
  const Join join([=, this](const Result<void>& result) { end_piece(chunk, buffer, result); });
  if (chunk->cached) {
    engine_->write(chunk->target, piece.begin, chunk->cached->bytes(piece), join.part());
    return join({});
  }
  const bool holes = chunk->site.task().draft().sparse();
  for (const Bytes part : parts_to_write(buffer, piece.length(), holes, chunk->direct)) {
    engine_->write(chunk->target, piece.begin + Size{static_cast<uint64_t>(part.data() - buffer)},
                   part, join.part());
  }
  join({});
}

void ChunkCopier::end_piece(const ChunkPtr& chunk, char* buffer, const Result<void>& result) {
  spare_buffers_.push_back(buffer);
  pump_.ring_soon();
  if (chunk->result) chunk->result = result;
  if (--chunk->pieces_out == 0 && chunk->rest.empty()) close(chunk);
}

void ChunkCopier::close(const ChunkPtr& chunk) {
  const auto work = [chunk] {
    const Fd source = std::move(chunk->source);
    const Fd target = std::move(chunk->target);
    chunk->cached.reset();
    Site& site = chunk->site;
    site.guard(site.task().entries(0).name(), [&] {
      if (!chunk->result && chunk->result.error().errnum == EFAULT) fail_as_changed();
      chunk->result.or_throw();
      // Whoever publishes the file can sync only what its own host has cached.
      site.volume().sync_file(target);
      site.outcome().set_bytes(site.task().span().end() - site.task().span().begin());
    });
  };
  loop_.offload(work, chunk->done);
}

}  // namespace warren::copying

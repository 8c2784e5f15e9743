#pragma once

#include <deque>

#include "cached_span.h"
#include "contents.h"
#include "site.h"
#include "throttle.h"
#include "warren/io_engine.h"

namespace warren::copying {

// Copies spans of large files through the I/O engine, past the target's page cache where it can.
class ChunkCopier {
 public:
  ChunkCopier(EventLoop& loop, Context& context, Throttle& throttle);

  // `site` has a CHUNK task, and must last until `done`. Errors go to its outcome.
  void copy(Site& site, Task done);

 private:
  struct Chunk {
    Site& site;
    Task done;
    Range rest;  // Not yet begun.
    Fd source;
    Fd target;
    bool direct = false;
    std::unique_ptr<CachedSpan> cached;  // Then nothing is read, and buffers only limit the writes.
    size_t pieces_out = 0;
    Result<void> result;
  };
  using ChunkPtr = std::shared_ptr<Chunk>;

  void prepare();
  static void open(Chunk& chunk);
  void pump();
  void read(const ChunkPtr& chunk, Range piece, char* buffer);
  void write(const ChunkPtr& chunk, Range piece, char* buffer);
  void end_piece(const ChunkPtr& chunk, char* buffer, const Result<void>& result);
  void close(const ChunkPtr& chunk);

  EventLoop& loop_;
  Context& context_;
  Throttle& throttle_;
  Size piece_size_;
  Buffer memory_{nullptr, std::free};
  std::vector<char*> spare_buffers_;
  std::deque<ChunkPtr> ready_;
  bool awaits_throttle_ = false;
  Alarm pump_;
  std::unique_ptr<IoEngine> engine_;
};

}  // namespace warren::copying

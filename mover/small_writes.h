#pragma once

#include "warren/event_loop.h"
#include "warren/global_dir.h"
#include "warren/mover.h"

namespace warren {

// Writes the extents through the page cache, straight from where their bytes are. Blocks.
void write_buffered(const Fd& file, const GlobalFiles::Write& write);

// Drains small writes to a local disk, many files to a thread. There, waking a thread for each
// call costs more than the call.
class SmallWrites {
 public:
  SmallWrites(EventLoop& loop, const GlobalDir& dir);

  // As DurableWriter::write, for a write with neither a hole nor a truncation.
  void write(const GlobalFiles::Write& write, const Task& released,
             const Callback<pb::Identity>& done);

 private:
  struct Job {
    const GlobalFiles::Write* write;
    Task released;
    Callback<pb::Identity> done;
    Fd file;
    Result<pb::Identity> result = Error{};
  };

  void start_batch();
  void run(std::vector<Job>& batch) const;

  EventLoop& loop_;
  const GlobalDir& dir_;
  std::vector<Job> waiting_;
  Alarm alarm_;
};

}  // namespace warren

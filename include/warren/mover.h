#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "warren/protocol.h"
#include "warren/scheduler.h"

namespace warren {

using Sources = google::protobuf::RepeatedPtrField<pb::Source>;

// Bytes that stay where they are while their owners live.
struct Slices {
  std::vector<Bytes> parts;
  std::vector<std::shared_ptr<const void>> owners;
};

// The staged data of the whole job.
class Fragments {
 public:
  virtual ~Fragments() = default;
  // One part for each extent, empty for a hole. Fails with ENODATA if some are staged no longer,
  // and with ETIMEDOUT if a node does not answer: either way, ask the coordinator again.
  virtual void gather(std::span<const Extent> extents, const Sources& sources,
                      Callback<Slices> done) = 0;
};

// A file on global that is open for reading.
class BackingFile {
 public:
  virtual ~BackingFile() = default;
  // Fills the buffer, unless the file ends first.
  virtual void read(Offset offset, MutableBytes buffer, Callback<Size> done) = 0;
  // As lseek with SEEK_DATA or SEEK_HOLE. Nothing if the offset is past the last data.
  virtual void seek(Offset offset, int whence, Callback<std::optional<Offset>> done) = 0;
  // For a worker thread, or the kernel, to read by itself.
  virtual int descriptor() const = 0;
};

// The files on global, as a node reads and writes them. A file that is not where, or not what, its
// backing says fails with ESTALE.
class GlobalFiles {
 public:
  struct Write {
    pb::Backing backing;
    std::optional<Offset> truncate;
    std::vector<Extent> extents;
    Slices data;
    Instant not_after;  // Past this, fail with EAGAIN rather than begin.
    bool uncached = false;
  };
  struct Description {
    std::string io;
    bool direct = false;
  };

  virtual ~GlobalFiles() = default;
  virtual void open(const pb::Backing& backing, Callback<std::shared_ptr<BackingFile>> done) = 0;
  // Calls `released` when it no longer needs the data, and then `done` when that is durable.
  virtual void write(Write write, Task released, Callback<pb::Identity> done) = 0;
  virtual Description describe() const = 0;
};

// Carries out grants: gathers each one's fragments, and writes them to global.
class Mover {
 public:
  virtual ~Mover() = default;
  virtual void accept(const pb::Grant& grant, Callback<pb::Identity> done) = 0;
  // No write begins after the lease has run out.
  virtual void renew_lease(Instant until) = 0;
  // Drops the grants that have not begun, and calls back when the rest have ended.
  virtual void quiesce(Task done) = 0;
};

using MakeMover = std::function<std::unique_ptr<Mover>(Scheduler&, Fragments&, GlobalFiles&)>;
std::unique_ptr<Mover> make_mover(Scheduler& scheduler, Fragments& fragments, GlobalFiles& global);

class EventLoop;
class GlobalDir;

// Writes run on a thread of their own, so that they do not hold up the node's applications.
std::unique_ptr<GlobalFiles> open_global_files(EventLoop& loop, const GlobalDir& dir);

}  // namespace warren

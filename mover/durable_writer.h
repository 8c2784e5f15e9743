#pragma once

#include <atomic>
#include <map>

#include "nfs_cached_file.h"
#include "small_writes.h"
#include "warren/global_dir.h"
#include "warren/io_engine.h"
#include "warren/mover.h"

namespace warren {

// Writes extents to files on global, and makes them durable. It bypasses the page cache wherever it
// can. On NFS it mostly must: the client would widen a buffered write, with stale bytes.
class DurableWriter {
 public:
  using Write = GlobalFiles::Write;

  DurableWriter(EventLoop& loop, const GlobalDir& dir);

  // `write` must stay valid until `released` is called.
  void write(const Write& write, const Task& released, const Callback<pb::Identity>& done);
  // Safe on any thread.
  GlobalFiles::Description describe() const { return {std::string(engine_->name()), direct_}; }

 private:
  struct Descriptors {
    Fd direct;
    Fd buffered;
    pb::Identity identity;
    Offset size;
    const Fd& any() const { return direct ? direct : buffered; }
  };
  // Open while grants use it, and no longer: NFS cannot cleanly move a file that is open.
  struct File {
    explicit File(BodyId id) : body(id) {}
    BodyId body;
    size_t users = 0;
    std::optional<Descriptors> descriptors;
    std::vector<Callback<void>> awaiting_open;
    std::optional<NfsCachedFile> cached;
    bool syncing = false;
    std::vector<Callback<void>> awaiting_sync;
    uint64_t sync_failures = 0;
  };
  using FilePtr = std::shared_ptr<File>;
  using Buffer = std::shared_ptr<char>;

  Descriptors open_descriptors(const Write& write);
  FilePtr use_file(const Write& write, Callback<void> opened);
  void shape(const FilePtr& file, const Write& write, Callback<void> done);
  void write_extents(const Descriptors& file, const Write& write, const Callback<void>& done);
  void write_run(const Descriptors& file, Range run, std::span<const Bytes> parts,
                 const Join& join);
  void sync(const FilePtr& file, Callback<void> done);
  void start_sync(const FilePtr& file);
  void leave_file(const FilePtr& file, Task done);
  Buffer take_buffer(Size size);

  EventLoop& loop_;
  const GlobalDir& dir_;
  std::vector<std::unique_ptr<char, decltype(&std::free)>> spare_buffers_;
  std::map<BodyId, FilePtr> files_;
  std::unique_ptr<IoEngine> engine_;
  SmallWrites small_writes_;
  std::atomic<bool> direct_ = true;
};

}  // namespace warren

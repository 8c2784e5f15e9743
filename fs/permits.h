#pragma once

#include "node.h"

namespace warren {

// Decides which files preloaded programs may read and write past the kernel, and takes that back
// when the kernel, or a close, would make it wrong.
class Permits {
 public:
  Permits(Node& node, Stage& stage, KernelCaches& kernel);
  Permits(const Permits&) = delete;
  Permits& operator=(const Permits&) = delete;
  ~Permits();

  // The answers to the library's questions. An error sends it through the mount.
  void attach(HandleId id, preload::Attach question, const Callback<preload::Attach>& done);
  Result<preload::Lane> lane(HandleId id, preload::Lane question);
  void locate(HandleId id, Offset offset, const Callback<preload::Locate>& done);

  // Afterwards every write that was made with the permit is known, and no more can be.
  void revoke(OpenFile& file);
  // The kernel is about to keep pages of the file, which may be for a mapping.
  void on_paged_in(OpenFile& file);
  // The kernel keeps the pages of a write that has gone through it.
  void on_cached_write(OpenFile& file);
  // No permit is given again.
  void close();

 private:
  preload::Board& board();
  preload::Attach grant(HandleId id, preload::Attach question);
  void on_damage();

  Node& node_;
  Stage& stage_;
  KernelCaches& kernel_;
  boost::interprocess::mapped_region board_file_;
  preload::Board* board_ = nullptr;
  uint64_t board_id_ = 0;
  std::vector<uint32_t> unused_;
  absl::flat_hash_set<FileId> permitted_;
  uint64_t last_key_ = 0;
  bool closed_ = false;
};

}  // namespace warren

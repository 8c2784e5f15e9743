#pragma once

#include <set>

#include "warren/global_dir.h"
#include "warren/mover.h"
#include "world.h"

namespace warren::sim {

// Global, as the hosts share it: a real directory, and who is writing which pages in it.
class Storage {
 public:
  // Makes the directory.
  Storage(World& world, const Path& path);

  // A node's client. It behaves as badly as the contract of GlobalFiles allows.
  std::unique_ptr<GlobalFiles> attach(Process& process);

  void refuse_writes(Duration length) { refuses_until_ = world_.now() + length; }
  // Whether this attempt to change something fails.
  bool refuses() { return world_.now() < refuses_until_ && world_.random.percent(80); }
  static Error refusal() { return system_error(ENOSPC, "write"); }

  const GlobalDir dir;
  const JobPaths paths{"job"};
  // Told at once of each change, with the inode whose contents changed, if any.
  std::function<void(uint64_t inode)> on_data_change = [](uint64_t) {};
  Task on_publish = [] {};

 private:
  class Client;
  struct Claim {
    const Process* process;
    uint64_t inode;
    Range pages;
  };
  using ClaimPtr = std::shared_ptr<const Claim>;

  ClaimPtr claim(const Process& process, uint64_t inode, Range range);

  void note_pages(const GlobalFiles::Write& write);

  World& world_;
  std::set<std::pair<uint64_t, Offset>> written_pages_;  // By body.
  Duration refuses_until_{};
  std::vector<std::weak_ptr<const Claim>> claims_;
};

}  // namespace warren::sim

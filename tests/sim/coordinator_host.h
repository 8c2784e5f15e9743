#pragma once

#include "coordinator/coordinator.h"
#include "storage.h"
#include "wires.h"

namespace warren::sim {

constexpr const char* kCoordinatorEndpoint = "coordinator";

// Runs the real coordinator, journal files and publisher, and starts them again when they die.
class CoordinatorHost {
 public:
  CoordinatorHost(World& world, Wires& wires, Storage& storage, Path journal);
  CoordinatorHost(const CoordinatorHost&) = delete;
  CoordinatorHost& operator=(const CoordinatorHost&) = delete;
  ~CoordinatorHost();

  Host& host() const { return host_; }
  Process& process() const;
  Coordinator& coordinator() const;

  void crash(Duration downtime);
  // At one of the next appends to the journal or steps of the publisher, before or after it.
  void crash_at_durable_step(Duration downtime);
  // Also loses some of what was not synced.
  void cut_power(Duration downtime);
  void fill_local_disk(Duration length) { disk_full_until_ = world_.now() + length; }

  // Replaying the journal, and loading a snapshot, must both give the live state.
  void check_journal() const;

 private:
  class Life;

  void start();
  // False if the process is dead, perhaps as of now.
  bool survives_durable_step(const Process& process);

  World& world_;
  Wires& wires_;
  Storage& storage_;
  Host& host_;
  Path journal_;
  // The dead are kept, because a crash comes in the middle of their code.
  std::vector<std::unique_ptr<Life>> lives_;
  uint64_t steps_until_crash_ = 0;
  Duration next_downtime_{};
  Duration disk_full_until_{};
};

}  // namespace warren::sim

#pragma once

#include "random.h"

namespace warren::sim {

// A bug put in on purpose, to show that the simulation would catch it.
enum class PlantedBug { none, skipped_grant, publishing_out_of_order, early_free };

enum class Fault {
  partition,
  paused_process,
  node_crash,
  coordinator_crash,
  global_refuses,
  local_journal_full,
};

// What one run is like. Each seed switches on only some of the features and faults, so that the
// common ones do not crowd out the rare.
struct Plan {
  static Plan draw(Random& random);
  bool has(Fault fault) const { return std::count(faults.begin(), faults.end(), fault) > 0; }

  PlantedBug bug = PlantedBug::none;

  size_t nodes = 0;
  Size capacity;
  Size drain_rate;
  bool sync_to_stage = false;
  bool partners = false;
  bool loses_replaced_files = false;  // As an NFS client does, though it has them open.

  Duration network_latency;
  Duration disk_latency;
  uint64_t lost_percent = 0;
  uint64_t repeated_percent = 0;
  uint64_t late_percent = 0;
  uint64_t snapshot_percent = 0;

  std::vector<Fault> faults;
  size_t fault_count = 0;
  bool long_outages = false;  // Long enough for calls to time out.
  bool power_cut = false;     // Of all hosts at once. It ends the applications.
  bool power_cut_damages_stages = false;
  bool loses_node = false;  // With its stage, when the applications have ended.

  size_t random_apps = 0;
  size_t operations = 0;        // Of each.
  size_t leaf_names = 0;        // In each directory that they share.
  uint64_t naming_percent = 0;  // Of the calls that could be reads or writes.
  size_t checkpoints = 0;
  size_t numbered_files = 0;
  size_t appenders = 0;
  size_t lockers = 0;
  Duration longest_think;
  Size largest_write;
  // Files are written from their start, or across the first boundary between chunks.
  Size window;
  Offset far_window;
};

}  // namespace warren::sim

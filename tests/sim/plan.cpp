#include "plan.h"

#include "warren/protocol.h"

namespace warren::sim {
namespace {

void draw_faults(Random& random, Plan& plan) {
  plan.network_latency = random.spread(20us, 2ms);
  plan.disk_latency = random.spread(50us, 20ms);
  if (random.percent(30)) plan.lost_percent = random.spread(1, 6);
  if (random.percent(30)) plan.repeated_percent = random.spread(1, 15);
  if (random.percent(30)) plan.late_percent = random.spread(1, 8);
  if (random.percent(30)) plan.snapshot_percent = random.spread(1, 7);
  for (const Fault fault :
       {Fault::partition, Fault::paused_process, Fault::node_crash, Fault::coordinator_crash,
        Fault::global_refuses, Fault::local_journal_full}) {
    if (random.percent(45)) plan.faults.push_back(fault);
  }
  plan.fault_count = plan.faults.empty() ? 0 : random.between(1, 8);
  plan.long_outages = random.percent(10);
  plan.power_cut = random.percent(10);
  plan.power_cut_damages_stages = random.percent(50);
}

void draw_workload(Random& random, Plan& plan) {
  plan.random_apps = random.between(1, 4);
  plan.operations = random.between(20, 100) / plan.random_apps;
  plan.leaf_names = random.between(1, 4);
  if (random.percent(30)) plan.naming_percent = random.between(10, 60);
  if (random.percent(35)) plan.checkpoints = random.between(2, 3);
  if (random.percent(20)) plan.numbered_files = random.between(5, 16);
  if (random.percent(20)) plan.appenders = random.between(2, 3);
  if (random.percent(10)) plan.lockers = random.between(2, 3);
  plan.longest_think = random.percent(15) ? 8s : random.spread(10us, 300ms);
  plan.window = Size{random.spread(2000, 60000)};
  plan.largest_write = plan.window / random.between(1, 3);
  plan.far_window = Offset{} + kChunkSize - plan.window / 2;
  plan.capacity = random.percent(50) ? 64_KiB + plan.largest_write * 2 : 256_KiB;
  // Whole chunks are dear, so few runs have them.
  if (random.below(200) == 0) {
    plan.window = kChunkSize * 2;
    plan.largest_write = kChunkSize;
    plan.far_window = {};
    plan.capacity = 4_MiB;
  }
}

}  // namespace

Plan Plan::draw(Random& random) {
  Plan plan;
  plan.nodes = random.between(2, 4);
  plan.sync_to_stage = random.percent(20);
  plan.partners = random.percent(20);
  plan.loses_replaced_files = random.percent(50);
  draw_faults(random, plan);
  draw_workload(random, plan);
  if (random.percent(25)) plan.drain_rate = plan.window * random.spread(1, 60);
  plan.loses_node = plan.partners && !plan.power_cut && random.percent(50);
  if (plan.loses_node) plan.appenders = 0;  // They leave their log open, and end with a drain.
  return plan;
}

}  // namespace warren::sim

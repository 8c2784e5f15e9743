#include "faults.h"

namespace warren::sim {

Faults::Faults(World& world, Storage& storage, CoordinatorHost& coordinator,
               std::vector<NodeHost*> nodes)
    : world_(world),
      storage_(storage),
      coordinator_(coordinator),
      nodes_(std::move(nodes)),
      left_(world.plan.fault_count),
      next_step_(world.random.below(800)) {
  world.watch([this] {
    if (left_ == 0 || world_.steps() < next_step_) return;
    --left_;
    next_step_ = world_.steps() + world_.random.spread(8, 1000);
    inject(world_.random.pick(world_.plan.faults));
  });
  if (!world.plan.power_cut) return;
  world.watch([this, step = world.random.between(100, 2000)] {
    if (world_.steps() >= step && !world_.calm) cut_power();
  });
}

void Faults::inject(Fault fault) {
  Random& random = world_.random;
  const bool is_long = world_.plan.long_outages && random.percent(50);
  const Duration length = is_long ? random.spread(5s, 60s) : random.spread(2ms, 2s);
  over_at_ = std::max(over_at_, world_.now() + length);
  NodeHost& node = *random.pick(nodes_);
  Process& victim = random.percent(35) ? coordinator_.process() : node.process();
  const double seconds = std::chrono::duration<double>(length).count();
  switch (fault) {
    case Fault::partition:
      world_.trace("{} is cut off for {} s", victim.host().name, seconds);
      victim.host().cut_off_until = world_.now() + length;
      return;
    case Fault::paused_process:
      world_.trace("a process on {} is paused for {} s", victim.host().name, seconds);
      return victim.pause(length);
    case Fault::node_crash:
      return node.crash(length);
    case Fault::coordinator_crash:
      return random.percent(30) ? coordinator_.crash(length)
                                : coordinator_.crash_at_durable_step(length);
    case Fault::global_refuses:
      world_.trace("global refuses writes for {} s", seconds);
      return storage_.refuse_writes(length);
    case Fault::local_journal_full:
      world_.trace("the coordinator's disk is full for {} s", seconds);
      return coordinator_.fill_local_disk(length);
  }
}

void Faults::cut_power() {
  world_.trace("the power fails");
  left_ = 0;
  world_.calm = world_.had_power_cut = true;
  coordinator_.cut_power(world_.random.spread(1s, 5s));
  for (NodeHost* node : nodes_) node->cut_power(world_.random.spread(1s, 5s));
}

void Faults::stop() {
  left_ = 0;
  world_.calm = true;
  if (over_at_ > world_.now()) world_.run_for(over_at_ - world_.now());
}

}  // namespace warren::sim

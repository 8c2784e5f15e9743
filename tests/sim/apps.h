#pragma once

#include "client.h"

namespace warren::sim {

// What applications have to work with. Each has processes on all nodes.
struct Job {
  World& world;
  Model& model;
  Client& client;
  std::vector<NodeHost*> nodes;

  // A node whose mount works, once there is one.
  Co<NodeHost*> any_node() {
    NodeHost* node = world.random.pick(nodes);
    co_await node->mounted();
    co_return node;
  }

  Co<> think() {
    Random& random = world.random;
    return sleep(world, random.percent(60) ? 0s : random.spread(1us, world.plan.longest_think));
  }
};

// Any call, on a few names that all these applications share.
Co<> random_calls(Job& job);
// Writes a checkpoint from all nodes, points `latest` at it, and deletes the one before.
Co<> checkpoint_loop(Job& job);
// Creates a series of files quickly enough for its node to reserve their names, while others look.
Co<> create_numbered_files(Job& job);
// Appends to one log from several nodes, and reads it. Checks global's copy after syncing it.
Co<> append_to_log(Job& job, const GlobalDir& global);
// Takes turns to hold a lock.
Co<> contend_for_lock(Job& job);

}  // namespace warren::sim

// The file work of directives.
#pragma once

#include "directives.h"
#include "warren/scheduler.h"

namespace warren {

// Copies into or out of the scratch at `root`, durably, creating the directories that are missing.
// `index` names the node, if the copy is to get a directory of its own. `keep_going` is called now
// and then, and stops the copy if it throws.
void carry_out(const Transfer& transfer, const Path& root, const std::string& index,
               const Task& keep_going);

// The nodes that have a directory in a per-node scratch's backing, in order.
std::vector<std::string> node_directories(const Path& backing);

// Also the directories that their owner has closed to writing. It is no error if there is nothing.
void remove_tree(const Path& path);

}  // namespace warren

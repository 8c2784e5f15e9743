#pragma once

#include <cstdint>

#include "warren/units.h"

namespace warren {

// A file's generation tells it from an earlier one with the same inode number. NFS has no such
// attribute, but the Linux server puts it into its file handles. These give zero for any other
// server: a whole handle is no identity, as it may change with a rename or from client to client.

// Does not follow a final symlink. An empty path means `dir` itself.
uint32_t nfs_generation(int dir, const char* path, uint64_t inode);
// `handle` is as the server sent it.
uint32_t generation_in(Bytes handle, uint64_t inode);

}  // namespace warren

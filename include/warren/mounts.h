#pragma once

#include <optional>
#include <string>
#include <vector>

#include "warren/posix.h"

namespace warren {

struct Mount {
  Path point;
  std::string source;  // The node's control socket.
  uid_t owner = 0;
};

// The absolute path without symlinks, found without asking a filesystem that is mounted on it.
Path resolve_mountpoint(const Path& path);

// The warren mounts that no other mount covers exactly.
std::vector<Mount> list_mounts();
// The warren mount on top at a resolved path. Reads only the mount table, so it cannot hang.
std::optional<Mount> find_mount(const Path& point);

// Unmounts, through fusermount3 if this user must. Unless `even_if_busy`, it may throw EBUSY.
void detach_mount(const Path& point, bool even_if_busy);

// Removes a mount that a killed node left at `path`.
void clear_stale_mount(const Path& path);

// Whether the path is on a kind of filesystem that other hosts may share. Any of FUSE may be.
bool is_remote(const Path& path);

}  // namespace warren

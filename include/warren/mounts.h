#pragma once

#include <optional>
#include <string>

#include "warren/posix.h"

namespace warren {

struct Mount {
  Path point;
  std::string source;  // The node's control socket.
};

// The absolute path without symlinks, found without asking a filesystem that is mounted on it.
Path resolve_mountpoint(const Path& path);

// The warren mount on top at a resolved path. Reads only the mount table, so it cannot hang.
std::optional<Mount> find_mount(const Path& point);

// Unmounts, through fusermount3 if this user must. Unless `even_if_busy`, it may throw EBUSY.
void detach_mount(const Path& point, bool even_if_busy);

// Removes a mount that a killed node left at `path`.
void clear_stale_mount(const Path& path);

}  // namespace warren

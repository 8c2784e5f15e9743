#pragma once

#include <optional>
#include <string>

#include "warren/posix.h"

namespace warren {

int pause_command(const Path& mountpoint, bool paused);
int drain_command(const Path& mountpoint, std::optional<Duration> timeout);
int unmount_command(const Path& mountpoint);
int declare_dead_command(const Path& mountpoint, const std::string& node);

}  // namespace warren

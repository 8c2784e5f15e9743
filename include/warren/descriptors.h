#pragma once

#include <sys/types.h>

#include <optional>

#include "warren/posix.h"

namespace warren {

// Lets this process open as many files as its hard limit allows.
void raise_descriptor_limit();

// Who is at the other end of a Unix socket, if the kernel says.
std::optional<uid_t> peer_user(const Fd& socket);

}  // namespace warren

#pragma once

#define FUSE_USE_VERSION 314  // NOLINT(cppcoreguidelines-macro-usage)
#include <fuse_lowlevel.h>

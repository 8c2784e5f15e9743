// Comparisons that explain a difference without printing megabytes.
#pragma once

#include <gtest/gtest.h>

#include <map>
#include <string>
#include <string_view>

#include "support/files.h"

namespace warren::testing {

using Verdict = ::testing::AssertionResult;

Verdict same_bytes(std::string_view actual, std::string_view expected);
Verdict holds(const Path& file, std::string_view expected);
Verdict contains(std::string_view text, std::string_view part);

// A time that tests set on purpose, far enough back to tell from any that a clock gave.
inline constexpr timespec kLongAgo = {.tv_sec = 946'684'800, .tv_nsec = 123'456'789};

enum class Times {
  kExact,
  kSetOnPurpose,  // For trees written separately: times from a clock all count as equal.
};

// Size and checksum.
std::string digest(std::string_view bytes);
// Type, mode, owner and modification time; for all but directories, size and link count too.
std::string describe(const struct stat& status, Times times);
// The above, with the xattrs, and the contents or link target.
std::string describe(const Path& path, Times times);

// The description of everything under a directory, by relative path, without the job directory.
using Tree = std::map<std::string, std::string>;
Tree snapshot(const Path& root, Times times = Times::kExact);
Verdict same_tree(const Tree& actual, const Tree& expected);

// Where a running job keeps its own files on global.
inline constexpr std::string_view kJobDirectory = ".warren";
Names list_user_files(const Path& directory);

}  // namespace warren::testing

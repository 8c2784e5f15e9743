#pragma once

#include "directives.h"

namespace warren {

// Where a job's directives are written.
struct DirectiveSources {
  std::string text;
  Path script;  // "-" is standard input.

  // Without a `script`, the one that `command` runs is read, if it runs one. An empty `global`
  // leaves the paths of copies unchecked.
  Directives read(const Path& global, const std::vector<std::string>& command = {}) const;
};

}  // namespace warren

#pragma once

#include <string>
#include <vector>

#include "warren/units.h"

namespace warren::fuzz {

// A decoder, with the logic behind it. Whatever the input, `run` returns: a crash, a hang or an
// exception is a finding.
struct Target {
  void (*run)(Bytes input);
  // Valid inputs to start from.
  std::vector<std::string> (*corpus)();
};

Target coordinator_target();
Target node_target();
Target stage_target();
Target journal_target();

}  // namespace warren::fuzz

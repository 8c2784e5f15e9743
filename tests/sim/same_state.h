#pragma once

#include "coordinator/state/state.h"

namespace warren::sim {

// Throws a Violation unless the two agree in all that is saved, and in all that is derived from it.
void expect_same_state(const State& live, const State& rebuilt, std::string_view how);

}  // namespace warren::sim

#pragma once

#include "plan.h"

namespace warren::copying {

// Narrows the roots to what a list from `dwalk --output` or `dfind --output` names, and the
// directories above that.
void choose_listed(std::vector<Root>& roots, const Path& list);

}  // namespace warren::copying

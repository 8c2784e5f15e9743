#pragma once

#include "plan.h"

namespace warren::copying {

// The two sides of a copy by several processes. Nothing is copied until all have met, so each has
// made its plan from the same state of the destination.
CopySummary lead_team(const Plan& plan, CopyTeam& team);
CopySummary follow_leader(const Plan& plan, CopyTeam& team);

}  // namespace warren::copying

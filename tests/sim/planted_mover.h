#pragma once

#include "fs/stage/stage.h"
#include "plan.h"
#include "warren/mover.h"

namespace warren::sim {

// The real mover, behind whatever the planted bug does to its grants.
MakeMover mover_with(PlantedBug bug, Stage& stage);

}  // namespace warren::sim

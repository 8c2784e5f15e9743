#pragma once

#include "site.h"

namespace warren::copying {

// The tasks that walk, compare and tidy directories, by their kinds in copy.proto. Each blocks,
// records errors that concern one entry, and throws those that concern the directory.
void list_directory(Site& site);
void examine_names(Site& site);
void remove_names(Site& site);
void sweep_directory(Site& site);
void empty_directory(Site& site);
void remove_directory(Site& site);
void finish_directory(Site& site);

}  // namespace warren::copying

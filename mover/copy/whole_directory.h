#pragma once

#include "site.h"

namespace warren::copying {

// A new directory that holds only a little data, all in plain files, can be filled under a hidden
// name and renamed once. That spares each file a link or a rename. All of these block.

// If `names` are such files, puts them in the outcome for one task to copy.
bool offer_whole_directory(Site& site, const Fd& parent, const std::string& names);
// Makes the hidden directory the site's target, and returns its name.
std::string begin_whole_directory(Site& site);
// False if something else has taken the name meanwhile.
bool publish_whole_directory(Site& site, const std::string& draft);

}  // namespace warren::copying

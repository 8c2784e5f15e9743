#pragma once

#include <functional>

#include "account.h"
#include "warren/units.h"

namespace warren {

// Does `work` in a child process that has the user's rights and no others, and passes on what it
// returns or throws. The user can stop that child, and a filesystem can hang it: hence the limit.
// Only for a process with one thread.
std::string as_user(const Account& user, Duration limit, const std::function<std::string()>& work);

}  // namespace warren

#pragma once

#include <functional>

#include "account.h"
#include "warren/posix.h"

namespace warren {

// Does some work in a child process, which can be ended even if a filesystem hangs it.
class Apart {
 public:
  explicit Apart(const std::function<std::string()>& work);

  // True once it has ended.
  bool wait_for(Duration timeout) const;
  void kill() const;
  // Waits, and passes on what the work has returned or thrown. `what` names it if it was killed.
  std::string result(const std::string& what) const;

 private:
  Fd answer_;
  Fd ended_;  // A pipe that the child holds open.
  pid_t child_ = 0;
};

// With the user's rights and no others. The user can stop the child, hence the limit. Only for a
// process with one thread.
std::string as_user(const Account& user, Duration limit, const std::function<std::string()>& work);

}  // namespace warren

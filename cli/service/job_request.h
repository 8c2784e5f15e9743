#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "warren/posix.h"

namespace warren {

// What a user asks of the site's service, in a text such as a job's comment:
//
//   warren[=DIRECTORY] [warren-OPTION=VALUE...]
//
// Other words are someone else's. Root reads this, so nothing in it is looked up or opened.
struct JobRequest {
  struct Policy {
    std::vector<Path> roots;           // Global must lie in one, if there are any.
    std::vector<std::string> options;  // Those of `mount` that a user may set.
  };

  Path global;
  Path root;  // The policy's root that global lies in.
  std::map<std::string, std::string> options;

  static bool asks(std::string_view text);
  // DIRECTORY is relative to `directory`. Throws a message for the user.
  static JobRequest parse(std::string_view text, const Path& directory, const Policy& policy);
};

}  // namespace warren

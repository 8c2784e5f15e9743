#pragma once

#include <string>

#include "warren/posix.h"

namespace warren {

// The CURVE key pair that every process of a job holds, in Z85.
struct JobKey {
  std::string public_key;
  std::string secret_key;

  static JobKey generate();
  static JobKey load(const Path& path);
  // Writes a new file that only this user can read. Never replaces one.
  void save(const Path& path) const;
};

}  // namespace warren

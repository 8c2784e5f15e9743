#pragma once

#include <cstdlib>

#include "warren/posix.h"

namespace warren::sim {

// A directory on tmpfs, where a sync costs nothing.
class Scratch {
 public:
  Scratch() {
    std::string name = "/dev/shm/warren-sim-XXXXXX";
    if (::mkdtemp(name.data()) == nullptr) check(-1, "cannot create a directory in /dev/shm");
    path_ = name;
  }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  const Path& path() const { return path_; }

 private:
  Path path_;
};

}  // namespace warren::sim

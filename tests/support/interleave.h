// Runs tests/tools/interleave.
#pragma once

#include <string>
#include <vector>

#include "support/job.h"

namespace warren::testing {

struct Records {
  off_t size = 0;
  off_t count = 0;

  [[nodiscard]] off_t bytes() const { return size * count; }

  // One writer for each path.
  void write(const std::string& mode, const Arguments& paths) const {
    must_run({command(mode) + paths});
  }

  [[nodiscard]] int64_t wrong_bytes(const Path& file) const {
    const Outcome outcome = run({command("check") + Arguments{file}});
    if (outcome.status > 1) throw std::runtime_error(outcome.err);
    return std::stoll(outcome.out);
  }

  [[nodiscard]] Arguments command(const std::string& mode) const {
    return {built_program("interleave"), std::to_string(size), std::to_string(count), mode};
  }
};

// The path of one file through each mount.
inline Arguments on_every_node(const Job& job, const Path& file) {
  Arguments paths;
  for (int node = 0; node < job.nodes(); ++node) paths.push_back(job.mount(node) / file);
  return paths;
}

}  // namespace warren::testing

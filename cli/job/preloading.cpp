#include "preloading.h"

#include <fmt/format.h>

#include "warren/posix.h"
#include "warren/result.h"
#include "warren/text.h"

namespace warren {

std::string preload_list() {
  const Path program = std::filesystem::read_symlink("/proc/self/exe");
  const std::string library = (program.parent_path() / WARREN_PRELOAD_LIBRARY).lexically_normal();
  if (!std::filesystem::exists(library)) {
    fail(ENOENT, fmt::format("--preload needs {}; install it along with warren", quote(library)));
  }
  if (library.find_first_of(": ") != std::string::npos) {
    fail(EINVAL, fmt::format("LD_PRELOAD cannot name {}; install warren under a path with no space "
                             "or colon",
                             quote(library)));
  }
  const char* others = std::getenv("LD_PRELOAD");  // NOLINT(concurrency-mt-unsafe)
  // The others come first, so that a profiler still sees every call.
  return others != nullptr && *others != '\0' ? fmt::format("{}:{}", others, library) : library;
}

}  // namespace warren

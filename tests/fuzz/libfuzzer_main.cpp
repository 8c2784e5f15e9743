// Run as `fuzz_NAME DIRECTORY -entropic=0 -max_total_time=SECONDS`. The directory gets a corpus to
// start from. With so much code behind each input, the entropic schedule would take most of the
// time.
#include <spdlog/spdlog.h>

#include "targets.h"
#include "warren/posix.h"

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerInitialize(const int* argc, char*** argv) {
  spdlog::set_level(spdlog::level::off);
  for (const char* argument : std::span(*argv + 1, *argc - 1)) {
    if (!std::filesystem::is_directory(argument)) continue;
    size_t count = 0;
    for (const std::string& input : warren::fuzz::WARREN_FUZZ_TARGET().corpus()) {
      warren::replace_file(warren::Path(argument) / ("valid-" + std::to_string(++count)), input);
    }
    break;
  }
  return 0;
}

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  warren::fuzz::WARREN_FUZZ_TARGET().run({reinterpret_cast<const char*>(data), size});
  return 0;
}

#include "config_file.h"

#include <fcntl.h>
#include <fmt/format.h>

#include "warren/text.h"

namespace warren {

ConfigFile::ConfigFile(const Path& path) : path_(std::filesystem::absolute(path)) {
  constexpr Size kLargest = 4_MiB;
  std::error_code no_size;
  const uintmax_t size = std::filesystem::file_size(path, no_size);
  // A pipe would not do, because a job's processes read the file again when they restart.
  const bool is_special = std::filesystem::is_other(path, no_size) && path != "/dev/null";
  if (is_special || (size != static_cast<uintmax_t>(-1) && size > kLargest.bytes)) {
    fail(EINVAL, fmt::format("{} is not a configuration, which is a TOML file of up to {}",
                             quote(path.native()), format_size(kLargest)));
  }
  try {
    root_ = toml::parse(read_file(path));
  } catch (const toml::parse_error& error) {
    refuse(error.source(), error.description());
  }
}

void ConfigFile::refuse(const toml::source_region& where, std::string_view problem) const {
  fail(EINVAL, fmt::format("{}, line {}: {}", quote(path_.native()), where.begin.line, problem));
}

}  // namespace warren

#pragma once

#include <toml++/toml.h>

#include <string_view>

#include "warren/posix.h"

namespace warren {

constexpr const char* kSiteConfig = "/etc/warren/warren.toml";
// The one table that does not hold options: [nodemap.NAME].
constexpr std::string_view kNodemapTable = "nodemap";

// A TOML file that can say where in it something is wrong.
class ConfigFile {
 public:
  // Throws if it cannot be read or is not TOML.
  explicit ConfigFile(const Path& path);

  const Path& path() const { return path_; }
  const toml::table& root() const { return root_; }
  // Throws "FILE, line N: PROBLEM". `where` is the `source()` of a key or a value.
  [[noreturn]] void refuse(const toml::source_region& where, std::string_view problem) const;

 private:
  Path path_;
  toml::table root_;
};

}  // namespace warren

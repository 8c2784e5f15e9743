#pragma once

#include "cli/config_file.h"
#include "cli/process/account.h"
#include "commands.h"

namespace warren {

// The configuration that one job's units read. It is a copy of the site's, so that a unit that
// restarts finds its stage even if the site's has changed since.
class JobConfig {
 public:
  // Throws if the site's part is wrong.
  JobConfig(const ServiceArguments& arguments, const Account& user);

  // As TOML. Throws if the user's part is wrong.
  std::string with(const JobRequest& request, const Path& script) const;

 private:
  void confine(const ServiceArguments& arguments);

  toml::table root_;
};

}  // namespace warren

#pragma once

#include "job_request.h"

namespace warren {

struct ServiceArguments {
  std::string name;
  std::string user;
  std::optional<gid_t> group;
  Path global;
  std::string job;
  Path stage = "/var/lib/warren";
  std::string node;
  std::vector<std::string> hosts;
  bool confine = false;
  std::optional<std::string> request;
  JobRequest::Policy policy{.options = {"fsync", "layout", "redundancy"}};
  Path script;
  Path config;
};
// What `service start` exits with if the fault may be the user's, and so is not this host's.
constexpr int kJobRefused = 3;
int service_start_command(ServiceArguments arguments);
int service_stop_command(const std::string& name, const Path& note);
int service_env_command(const std::string& name);

}  // namespace warren

// The commands for a site's admins, and the options that its services give to other commands.
#pragma once

#include "commands.h"
#include "job_request.h"

namespace CLI {
class App;
}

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

struct DoctorArguments {
  Path global;
  Path stage;
  std::optional<Size> capacity;
  bool json = false;
};
int doctor_command(const DoctorArguments& arguments);

int metrics_command(const Path& output);

// Call it after `--key` and the endpoint's option have been added.
void add_daemon_options(CLI::App& mount_or_coordinator, DaemonOptions& options);
void add_site_commands(CLI::App& app, std::function<int()>& chosen);

}  // namespace warren

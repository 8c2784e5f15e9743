// `warren service start` and `env`. Root only writes the job's settings down and starts its units.
// All that touches global, or follows a path of the user's, happens as the user.
#include <fmt/format.h>
#include <spdlog/spdlog.h>
#include <unistd.h>

#include "cli/dw/directive_sources.h"
#include "cli/dw/workflow.h"
#include "cli/launcher.h"
#include "cli/process/apart.h"
#include "job_config.h"
#include "service_record.h"
#include "warren/mounts.h"
#include "warren/text.h"

namespace warren {
namespace {

// So that the stage need not be writable by all. If this fails, the node says what is wrong.
void prepare_stage(const Path& stage, const Account& user) {
  if (stage == ServiceArguments().stage && ::mkdir(stage.c_str(), S_IRWXU) == 0)
    ::chmod(stage.c_str(), 0755);
  const Path own = stage / user.name;
  if (::mkdir(own.c_str(), S_IRWXU) == 0) std::ignore = ::lchown(own.c_str(), user.uid, user.gid);
}

class Start {
 public:
  explicit Start(const ServiceArguments& arguments)
      : arguments_(arguments), record_(arguments.name), user_(Account::find(arguments.user)) {
    user_.gid = arguments.group.value_or(user_.gid);
  }

  int run() {
    const JobConfig config(arguments_, user_);
    make_record();
    const auto request = attempt([&] { return accept(config); });
    if (!request) return refuse(request.error());
    define_units(*request);
    const auto started = attempt([this] { start_units(); });
    return started ? EXIT_SUCCESS : refuse(started.error());
  }

 private:
  bool leads() const { return arguments_.node == arguments_.hosts.front(); }

  // One may be left by a failed run of a job that is now requeued. That run's stage stays.
  void make_record() const {
    for (const SystemdUnit* unit : {&record_.node, &record_.coordinator, &record_.scratch}) {
      if (unit->has_ended()) continue;
      fail(EBUSY, fmt::format("{} is running; use `warren service stop {}` first", unit->name(),
                              arguments_.name));
    }
    if (record_.exists()) record_.remove();
    record_.create(user_);
  }

  // What fails here, fails alike on all hosts and before any has started to wait for another.
  JobRequest accept(const JobConfig& config) {
    JobRequest request{arguments_.global, arguments_.global};
    if (arguments_.request)
      request = JobRequest::parse(*arguments_.request, arguments_.global, arguments_.policy);
    const std::string text = config.with(request, record_.script());
    const auto vet = [&] {
      const GlobalDir global(request.global);
      check(::access(request.global.c_str(), W_OK),
            "cannot write in " + quote(request.global.native()));
      const DirectiveSources sources{.script = arguments_.script};
      std::string directives;
      for (const DirectiveLine& line : sources.read(request.global).lines)
        directives += "#DW " + line.text + "\n";
      return directives;
    };
    directives_ = as_user(user_, 2min, vet);
    record_.write(record_.config(), text);
    return request;
  }

  void define_units(const JobRequest& request) const {
    prepare_stage(arguments_.stage, user_);
    // Only the admin's paths go into a unit: one of the user's could have root mount things.
    const std::vector<Path> needs{arguments_.stage, request.root};
    if (leads()) record_.coordinator.define(user_, needs);
    record_.node.define(user_, needs);
    if (directives_.empty()) return;
    record_.scratch.define(user_, needs);
    record_.write(record_.script(), directives_);
    record_.write(record_.scratch_log(), "");
  }

  void start_units() const {
    if (leads()) record_.coordinator.start();
    record_.node.start();
    if (directives_.empty()) return;
    if (const auto started = attempt([this] { record_.scratch.start(); }); !started)
      fail(EIO, record_.scratch_words(started.error()));
  }

  // What has started stays until `stop`, since other hosts may have joined it.
  int refuse(const Error& error) const {
    record_.write(record_.refusal(), error.message);
    spdlog::error("{} is refused: {}", arguments_.name, error.message);
    return kJobRefused;
  }

  const ServiceArguments& arguments_;
  ServiceRecord record_;
  Account user_;
  std::string directives_;
};

}  // namespace

int service_start_command(ServiceArguments arguments) {
  if (arguments.request && !JobRequest::asks(*arguments.request)) return EXIT_SUCCESS;
  if (::geteuid() != 0) fail(EPERM, "only root can start a service; use `warren run` instead");
  if (arguments.job.empty()) arguments.job = arguments.name;
  if (arguments.node.empty()) arguments.node = host_label();
  if (arguments.hosts.empty()) arguments.hosts = {arguments.node};
  if (std::count(arguments.hosts.begin(), arguments.hosts.end(), arguments.node) == 0)
    fail(EINVAL,
         quote(arguments.node) + " is not among --hosts; give --node this host's name there");
  check_label("job id", arguments.job);
  check_label("node name", arguments.node);
  arguments.stage = std::filesystem::absolute(arguments.stage);
  if (!arguments.request) arguments.global = std::filesystem::absolute(arguments.global);
  return Start(arguments).run();
}

int service_env_command(const std::string& name) {
  const ServiceRecord record(name);
  if (!record.exists()) return EXIT_SUCCESS;
  if (exists(record.refusal()))
    fail(EIO, fmt::format("no mount on {}: {}", host_name(), read_file(record.refusal())));
  const auto facts = record.facts();
  if (!facts || !find_mount(record.mount())) {
    fail(ENOTCONN, fmt::format("the mount on {} is down; see `journalctl -u {}` there", host_name(),
                               record.node.name()));
  }
  fmt::print("WARREN_MOUNT={}\n", record.mount().native());
  if (!exists(record.script())) return EXIT_SUCCESS;
  for (const auto& [variable, value] :
       Workflow::environment({facts->global, facts->job, facts->stage, facts->node})) {
    fmt::print("{}={}\n", variable, value);
  }
  return EXIT_SUCCESS;
}

}  // namespace warren

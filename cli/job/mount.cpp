#include "cli/control/node_client.h"
#include "cli/process/daemon.h"
#include "cli/rendezvous.h"
#include "commands.h"
#include "local_job.h"
#include "warren/job_key.h"
#include "warren/mounts.h"
#include "warren/shortcut.h"

namespace warren {
namespace {

Rendezvous::Contact find_coordinator(Daemon& daemon, const GlobalDir& global,
                                     const std::string& job) {
  check_label("job id", job);
  const Rendezvous rendezvous(
      global, JobPaths(job).dir,
      "the job's first host must run its coordinator, with the same shared directory as --global",
      {}, [&] { daemon.give_up_if_signalled(); });
  return rendezvous.find_coordinator();
}

}  // namespace

int mount_command(const MountArguments& arguments) {
  Daemon daemon(arguments.supervisor);
  daemon.on_orphaned_exit([&] { LocalJob::remove_leftovers(arguments.options.job); });
  daemon.exit(attempt([&] {
    clear_stale_mount(arguments.options.mountpoint);
    const GlobalDir global(uncovered(arguments.global));
    NodeOptions options = arguments.options;
    const auto contact =
        arguments.daemon.rendezvous
            ? find_coordinator(daemon, global, options.job)
            : Rendezvous::Contact{options.coordinator, JobKey::load(arguments.key)};
    options.coordinator = contact.endpoint;
    const auto network = with_shortcut(make_curve_network(daemon.loop(), contact.key),
                                       daemon.loop(), contact.key, options.job, contact.endpoint);
    const auto files = open_global_files(daemon.loop(), global);
    const std::unique_ptr<NodeService> service = NodeService::start(
        {daemon.loop(), *network, global, *files, make_mover}, options,
        [&] {
          daemon.announce_ready({});
          daemon.announce_ready([&](const auto& show) { service->ask_status(show); },
                                arguments.daemon.stop_patience);
        },
        [&](const Result<void>& result) { daemon.exit(result); });
    daemon.on_stop([&] { service->hurry(); }, [&] { service->terminate(); });
    daemon.loop().run();
  }));
}

}  // namespace warren

#include "commands.h"
#include "daemon.h"
#include "node_client.h"
#include "warren/job_key.h"
#include "warren/mounts.h"
#include "warren/shortcut.h"

namespace warren {

int mount_command(const MountArguments& arguments) {
  Daemon daemon(arguments.supervisor);
  daemon.exit(attempt([&] {
    clear_stale_mount(arguments.options.mountpoint);
    const GlobalDir global(uncovered(arguments.global));
    const JobKey key = JobKey::load(arguments.key);
    const auto network = with_shortcut(make_curve_network(daemon.loop(), key), daemon.loop(), key,
                                       arguments.options.job, arguments.options.coordinator);
    const auto files = open_global_files(daemon.loop(), global);
    const auto service = NodeService::start(
        {daemon.loop(), *network, global, *files, make_mover}, arguments.options,
        [&] { daemon.announce_ready({}); },
        [&](const Result<void>& result) { daemon.exit(result); });
    daemon.on_stop([&] { service->hurry(); }, [&] { service->terminate(); });
    daemon.loop().run();
  }));
}

}  // namespace warren

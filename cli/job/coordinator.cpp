#include "cli/control/node_client.h"
#include "cli/launcher.h"
#include "cli/nodemap/commands.h"
#include "cli/process/daemon.h"
#include "cli/rendezvous.h"
#include "commands.h"
#include "local_job.h"
#include "warren/job_key.h"
#include "warren/shortcut.h"

namespace warren {

int coordinator_command(const CoordinatorArguments& arguments) {
  Daemon daemon(arguments.supervisor);
  daemon.on_orphaned_exit([&] { LocalJob::remove_leftovers(arguments.options.job); });
  daemon.exit(attempt([&] {
    CoordinatorOptions options = arguments.options;
    if (!arguments.nodemaps.empty()) load_nodemaps(arguments.nodemaps, options);
    const GlobalDir global(uncovered(arguments.global));
    check_label("job id", options.job);
    const Rendezvous rendezvous(global, options.job, {}, {});
    const auto known = arguments.daemon.rendezvous ? rendezvous.announced() : std::nullopt;
    if (arguments.daemon.rendezvous)
      options.listen = known ? known->endpoint : listen_endpoint(false, options.listen);
    const JobKey key = known                         ? known->key
                       : arguments.daemon.rendezvous ? JobKey::generate()
                                                     : JobKey::load(arguments.key);
    const auto network = with_shortcut(make_curve_network(daemon.loop(), key), daemon.loop(), key,
                                       options.job, options.listen);
    const auto service =
        CoordinatorService::start(daemon.loop(), *network, global, open_global, options);
    daemon.on_stop([&] { service->hurry(); },
                   [&] {
                     // The other hosts of a `warren run` may still be at work.
                     if (!daemon.is_supervised()) service->hurry();
                     service->finish(daemon.is_supervised(),
                                     [&](const Result<void>& result) { daemon.exit(result); });
                   });
    daemon.on_job_end([&] {
      service->hurry();
      service->finish(true, [&](const Result<void>& result) {
        const pb::JobStatus status = service->status();
        if (!result || report_mishaps(status)) daemon.exit(result);
        daemon.exit(Error{EIO, "lost: " + status.losses(0)});
      });
    });
    if (arguments.daemon.rendezvous && !known) rendezvous.announce(service->endpoint(), key);
    daemon.announce_ready(service->endpoint());
    daemon.announce_ready([&](const auto& show) { show(service->status()); },
                          arguments.daemon.stop_patience);
    daemon.loop().run();
  }));
}

}  // namespace warren

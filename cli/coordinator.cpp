#include "commands.h"
#include "daemon.h"
#include "layout_commands.h"
#include "node_client.h"
#include "warren/job_key.h"
#include "warren/shortcut.h"

namespace warren {

int coordinator_command(const CoordinatorArguments& arguments) {
  Daemon daemon(arguments.supervisor);
  daemon.exit(attempt([&] {
    CoordinatorOptions options = arguments.options;
    if (!arguments.nodemaps.empty()) load_nodemaps(arguments.nodemaps, options);
    const GlobalDir global(uncovered(arguments.global));
    const JobKey key = JobKey::load(arguments.key);
    const auto network = with_shortcut(make_curve_network(daemon.loop(), key), daemon.loop(), key,
                                       arguments.options.job, arguments.options.listen);
    const auto service =
        CoordinatorService::start(daemon.loop(), *network, global, open_global, options);
    daemon.on_stop([&] { service->hurry(); },
                   [&] {
                     // The other hosts of a `warren run` may still be at work.
                     if (!daemon.is_supervised()) service->hurry();
                     service->finish(daemon.is_supervised(),
                                     [&](const Result<void>& result) { daemon.exit(result); });
                   });
    daemon.announce_ready(service->endpoint());
    daemon.loop().run();
  }));
}

}  // namespace warren

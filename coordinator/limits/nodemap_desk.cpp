#include "nodemap_desk.h"

#include <unistd.h>

#include "admission.h"
#include "coordinator/state/journal_files.h"
#include "warren/coordinator_service.h"

namespace warren {

Path nodemap_socket(const Path& state, const std::string& user, const std::string& job) {
  return state / user / job / kCoordinatorDir / "nodemaps";
}

NodemapDesk::NodemapDesk(EventLoop& loop, const Path& socket, Nodemaps& nodemaps,
                         std::optional<uid_t> owner, const State& state)
    : nodemaps_(nodemaps),
      owner_(owner.value_or(::geteuid())),
      state_(state),
      server_(loop, socket, [this](const pb::ControlRequest& request, const auto& respond) {
        pb::ControlReply reply;
        const auto served = attempt([&] { *reply.mutable_nodemap() = serve(request); });
        if (!served) *reply.mutable_error() = encode(served.error());
        respond(reply);
      }) {}

pb::NodemapReply NodemapDesk::serve(const pb::ControlRequest& request) {
  const bool changes = Nodemaps::changes(request.nodemap());
  if (changes && request.peer_uid() != 0 && request.peer_uid() != owner_)
    fail(EPERM, "only root and the owner of the nodemaps' file may change them; ask an admin");
  pb::NodemapReply reply = nodemaps_.execute(request.nodemap());
  for (const auto& [id, member] : state_.members()) {
    const pb::Profile& profile = member.profile;
    if (member.presence != pb::PRESENT) continue;
    for (pb::NodemapInfo& info : *reply.mutable_nodemaps()) {
      if (info.name() == profile.origin().nodemap()) info.add_nodes(profile.name());
    }
    const auto address = attempt([&] { return parse_address(profile.origin().address()); });
    if (!changes || !address) continue;
    if (find_gain(rules_of(profile), nodemaps_.classify(*address).rules))
      reply.add_unaffected_nodes(profile.name());
  }
  return reply;
}

}  // namespace warren

#include "admission.h"

#include <fmt/format.h>

#include "warren/text.h"

namespace warren {
namespace {

// The member that this node carries on for, after its own restart or the coordinator's.
const pb::Profile* find_resumed(const State& state, const pb::Profile& claimed) {
  for (const auto& [id, member] : state.members()) {
    const bool starts_anew =
        member.presence == pb::LEFT && claimed.incarnation() > member.profile.incarnation();
    if (member.profile.stage() == claimed.stage() && !starts_anew) return &member.profile;
  }
  return nullptr;
}

void check_mount_allowed(const Nodemap& nodemap, const std::string& address) {
  if (!nodemap.rules.deny_mount()) return;
  fail(EACCES, fmt::format("the nodemap {} denies mounts from {}; ask the job's admin",
                           nodemap.name, address));
}

// Its limits stay, since the nodemap that set them may be gone. From elsewhere, it must not bring
// more than is allowed there.
void check_resumption(const pb::Profile& before, const pb::Profile& claimed, const Nodemap& nodemap,
                      const std::string& address) {
  const pb::View& view = before.limits().view();
  if (view.per_node() && claimed.name() != before.name())
    fail(EINVAL, fmt::format("this stage is that of the node {}", quote(before.name())));
  if (claimed.has_view() && claimed.view().per_node() != view.per_node()) {
    fail(EINVAL, fmt::format("this node joined with --layout {}; resume it with the same",
                             view.per_node() ? "per-node" : "shared"));
  }
  if (address == before.origin().address()) return;
  check_mount_allowed(nodemap, address);
  if (!restricts_anything(nodemap.rules)) return;
  if (const auto gain = find_gain(rules_of(before), nodemap.rules)) {
    fail(EACCES,
         fmt::format("this node joined from {} with {}, which the nodemap {} does not allow "
                     "from {}; resume it from there, or run `warren recover`",
                     before.origin().address(), *gain, nodemap.name, address));
  }
}

// A name that has been given up is free again, but its directory is not.
void check_directory_is_own(const State& state, const pb::Profile& profile) {
  for (const auto& [id, member] : state.members()) {
    const pb::Profile& other = member.profile;
    if (other.name() != profile.name() || member.presence == pb::PRESENT ||
        !other.limits().view().per_node() ||
        (other.host() == profile.host() &&
         other.origin().address() == profile.origin().address())) {
      continue;
    }
    fail(EEXIST, fmt::format("the job has had a node named {}, on {}, and both would write one "
                             "directory; choose another --node",
                             quote(profile.name()), quote(other.host())));
  }
}

}  // namespace

const pb::Rules& rules_of(const pb::Profile& profile) {
  static const pb::Rules kOpen = open_rules();
  return profile.has_limits() ? profile.limits().rules() : kOpen;
}

bool is_outranked(const State& state, const pb::Rules& rules) {
  return restricts_anything(rules) &&
         std::any_of(state.members().begin(), state.members().end(), [&](const auto& member) {
           return find_gain(rules_of(member.second.profile), rules).has_value();
         });
}

pb::Profile Admission::vet(const State& state, const pb::Profile& claimed) const {
  static const Nodemaps kNone;
  const Nodemaps& table = nodemaps != nullptr ? *nodemaps : kNone;
  const std::string address = sender ? sender() : "";
  const Nodemap& nodemap = table.has_only_default() ? table.find(kDefaultNodemap)
                                                    : table.classify(parse_address(address));
  pb::Profile profile = claimed;
  profile.clear_limits();
  if (const pb::Profile* before = find_resumed(state, claimed)) {
    check_resumption(*before, claimed, nodemap, address);
    *profile.mutable_origin() = before->origin();
    if (before->has_limits()) *profile.mutable_limits() = before->limits();
    return profile;
  }
  check_mount_allowed(nodemap, address);
  profile.mutable_origin()->set_address(address);
  profile.mutable_origin()->set_nodemap(nodemap.name);
  const pb::View& view = claimed.view();
  if (view.per_node()) check_directory_is_own(state, profile);
  if (restricts_anything(nodemap.rules) || view.per_node() || view.quota() != 0) {
    *profile.mutable_limits()->mutable_rules() = nodemap.rules;
    *profile.mutable_limits()->mutable_view() = view;
  }
  return profile;
}

}  // namespace warren

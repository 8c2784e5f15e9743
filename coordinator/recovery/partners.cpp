#include "partners.h"

#include <spdlog/spdlog.h>

namespace warren {

Partners::Partners(Scheduler& scheduler, Ledger& ledger, Sessions& sessions)
    : ledger_(ledger),
      state_(ledger.state()),
      sessions_(sessions),
      alarm_(scheduler, [this] { assign(); }) {}

void Partners::on_membership_change() {
  told_.clear();
  alarm_.ring_soon();
}

Partners::Fitness Partners::fitness(NodeId node, NodeId candidate) const {
  const Member* other = lookup(state_.members(), candidate);
  if (other == nullptr || candidate == node || other->presence != pb::PRESENT ||
      sessions_.silence(candidate) >= kSilenceBeforeDeath) {
    return Fitness::none;
  }
  const auto group = [](const pb::Profile& profile) {
    return profile.failure_group().empty() ? profile.host() : profile.failure_group();
  };
  const pb::Profile& own = state_.member(node).profile;
  if (group(own) != group(other->profile)) return Fitness::good;
  return own.failure_group().empty() ? Fitness::same_host : Fitness::none;
}

// A change costs a whole new copy, so only a better group is worth one.
NodeId Partners::choose(NodeId node, absl::flat_hash_map<NodeId, int>& wards) const {
  const NodeId current = state_.member(node).partner;
  const Fitness now = fitness(node, current);
  if (now == Fitness::good) return current;
  NodeId best{};
  std::pair best_score{Fitness::none, 0};
  for (const auto& [candidate, member] : state_.members()) {
    const std::pair score{fitness(node, candidate), -wards[candidate]};
    if (score.first > now && score > best_score)
      std::tie(best, best_score) = std::pair(candidate, score);
  }
  if (best == NodeId{}) return now == Fitness::none ? NodeId{} : current;
  --wards[current];
  ++wards[best];
  return best;
}

void Partners::assign() {
  absl::flat_hash_map<NodeId, int> wards;
  for (const auto& [node, member] : state_.members())
    wards[member.partner] += member.presence == pb::PRESENT ? 1 : 0;

  for (const auto& [node, member] : state_.members()) {
    if (member.presence != pb::PRESENT || !member.profile.wants_partner()) continue;
    alarm_.ring_within(kHeartbeat);
    // A silent node cannot copy anything, and its partner's copy may be the last.
    if (sessions_.silence(node) >= 2 * kHeartbeat || !sessions_.has_greeted(node)) continue;
    const NodeId partner = choose(node, wards);
    if (!told_.insert(node).second && partner == member.partner) continue;
    if (partner != member.partner) replace(node, partner);
    pb::Source& source = *sessions_.orders(node).mutable_partner();
    source.set_node(raw(partner));
    if (partner != NodeId{}) source.set_endpoint(state_.member(partner).profile.endpoint());
  }
}

void Partners::replace(NodeId node, NodeId partner) {
  const Member& member = state_.member(node);
  if (partner == NodeId{} && member.backlog > Size{}) {
    spdlog::warn("{} has no partner left to copy its data to", sessions_.name_of(node));
  }
  const NodeId best =
      state_.is_present(member.former_partner) ? member.former_partner : member.partner;
  record(node, partner, best != partner && state_.is_present(best) ? best : NodeId{});
}

void Partners::on_copied(NodeId node, NodeId partner) {
  const Member& member = state_.member(node);
  if (member.former_partner != NodeId{} && partner == member.partner) record(node, partner, {});
}

bool Partners::keeps_copy(NodeId node, NodeId holder) const {
  return holder == state_.member(node).partner || holder == state_.member(node).former_partner;
}

void Partners::record(NodeId node, NodeId partner, NodeId former) {
  const std::array holders{state_.member(node).partner, state_.member(node).former_partner};
  ledger_.record_with([&](pb::Event& event) {
    event.mutable_partnered()->set_node(raw(node));
    event.mutable_partnered()->set_partner(raw(partner));
    event.mutable_partnered()->set_former_partner(raw(former));
  });
  for (const NodeId holder : holders) {
    if (!state_.is_present(holder) || keeps_copy(node, holder)) continue;
    // Recovery looks for the copy where the journal on global says.
    ledger_.make_durable([this, node, holder](const Result<void>& durable) {
      if (!durable || !state_.is_present(node) || keeps_copy(node, holder)) return;
      sessions_.orders(node).add_released_partners(state_.member(holder).profile.endpoint());
    });
  }
}

}  // namespace warren

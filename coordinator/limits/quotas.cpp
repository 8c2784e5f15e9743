#include "quotas.h"

#include "fileset.h"

namespace warren {

// What an earlier coordinator allowed is not known, so it may have been everything.
Quotas::Quotas(Context& context) : job_(context) {
  for (const auto& [node, member] : job_.state.members()) {
    const pb::Limits& limits = member.profile.limits();
    if (limits.view().quota() != 0)
      accounts_[FileId{limits.root()}].allowances[node] = {limits.view().quota()};
  }
}

// It needs no more room.
bool Quotas::overwrites(const pb::Span& span) const {
  const Inode* inode = job_.state.find(FileId{span.file()});
  return inode != nullptr && span.end() <= inode->attr.size() &&
         space_of(*inode) == Size{inode->attr.size()};
}

void Quotas::reserve(const CallPtr& call, const pb::Limits& limits) {
  constexpr Duration kPoll = 5ms;
  const pb::Span& span = call->request.reserve();
  require(span.begin() <= span.end(), EINVAL);
  const FileId root{limits.root()};
  const Size quota{limits.view().quota()};
  const Size needed{span.end() - span.begin()};
  Account& account = accounts_[root];
  account.allowances.erase(call->node);
  if (needed == Size{}) return job_.sessions.answer(call);

  const auto room = [&] { return quota - std::min(quota, account.at_most.value_or(quota)); };
  if (room() < needed) {
    absl::erase_if(account.allowances, [this](const auto& held) {
      return job_.state.member(held.first).presence != pb::PRESENT ||
             job_.sessions.silence(held.first) >= kSilenceBeforeDeath;
    });
    Size at_most = Fileset(job_.state, root).measure();
    for (const auto& [node, allowance] : account.allowances)
      at_most = std::min(at_most + allowance, std::max(at_most, quota));
    account.at_most = at_most;
  }
  if (room() < needed && !overwrites(span)) {
    require(!account.allowances.empty(), ENOSPC);
    for (const auto& [node, allowance] : account.allowances)
      job_.sessions.orders(node).set_return_allowance(true);
    return job_.scheduler.after(kPoll, [this, call] { job_.sessions.retry(call); });
  }
  // Most is left for the others, and for later.
  const Size allowance = std::max(needed, room() / (2 * (account.allowances.size() + 1)));
  account.at_most = account.at_most.value_or(quota) + allowance;
  account.allowances[call->node] = allowance;
  pb::Reply reply;
  reply.set_allowance(allowance.bytes);
  job_.sessions.answer(call, std::move(reply));
}

void Quotas::describe(const CallPtr& call, const pb::Limits& limits) const {
  pb::Reply reply;
  reply.mutable_usage()->set_quota(limits.view().quota());
  reply.mutable_usage()->set_used(Fileset(job_.state, FileId{limits.root()}).measure().bytes);
  job_.sessions.answer(call, std::move(reply));
}

}  // namespace warren

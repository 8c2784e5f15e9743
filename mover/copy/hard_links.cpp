#include "hard_links.h"

namespace warren::copying {

void HardLinks::add(const Hold& directory, const msg::Entry& entry) {
  Member member{{directory, entry.name()}, entry.target_id(), entry.need()};
  Group lone{{entry.size()}, entry.type(), entry.version()};
  const bool is_shared = entry.link_count() > 1;
  Group& group = is_shared ? groups_.try_emplace(entry.source_id(), lone).first->second : lone;
  group.members.push_back(std::move(member));
  if (group.members.size() < entry.link_count()) return;
  settle(std::move(group));
  if (is_shared) groups_.erase(entry.source_id());
}

bool HardLinks::release_one() {
  if (groups_.empty()) return false;
  settle(std::move(groups_.extract(groups_.begin()).mapped()));
  return true;
}

void HardLinks::settle(Group group) {
  // Two names that the source has parted must not go on sharing their target.
  for (Member& member : group.members) {
    if (kept_targets_.contains(member.target_id)) member.need = msg::Entry::COPYING;
  }
  Member& first = *std::min_element(group.members.begin(), group.members.end(),
                                    [](auto& a, auto& b) { return a.need < b.need; });
  if (first.need <= msg::Entry::COMPARISON && first.target_id != 0) {
    kept_targets_.insert(first.target_id);
  }
  File file{std::move(first.link.name), group.size, group.type, first.need, group.version};
  size_t in_place = 0;
  for (Member& member : group.members) {
    if (&member == &first) continue;
    if (first.need == msg::Entry::NOTHING && first.target_id != 0 &&
        member.target_id == first.target_id) {
      ++in_place;
    } else {
      file.links.push_back(std::move(member.link));
    }
  }
  ready_(first.link.directory, std::move(file), in_place);
}

}  // namespace warren::copying

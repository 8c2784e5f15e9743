#include "same_state.h"

#include <absl/strings/escaping.h>

#include "world.h"

namespace warren::sim {
namespace {

std::string derived_from(const State& state, const pb::Saved& part) {
  if (part.has_node()) {
    const Member& member = state.member(NodeId{part.node().id()});
    std::string text = fmt::format("backlog {}", member.backlog.bytes);
    for (const auto& [segment, live] :
         std::map(member.live_segments.begin(), member.live_segments.end())) {
      text += fmt::format(", segment {} has {}", raw(segment), live.bytes);
    }
    return text;
  }
  if (part.has_inode()) {
    const FileId file{part.inode().id()};
    const Inode& inode = state.inode(file);
    return fmt::format(
        "steps {}, loose {}, openers {}, writers {}, indexed {}", inode.pending_steps,
        state.loose_commits(file).size(), state.openers(file).nodes.size(),
        state.openers(file).writing_nodes,
        file != FileId::root && inode.identity && state.file_with(*inode.identity) == file);
  }
  if (part.has_entry()) return std::to_string(state.entry(part.entry().name())->pending_steps);
  if (part.has_body()) return std::to_string(state.find(BodyId{part.body().id()})->commits.size());
  return {};
}

// Sorted, because the order of a snapshot is that of hash tables.
std::vector<std::string> describe(const State& state) {
  std::vector<std::string> items;
  state.save([&](pb::Saved&& part) {
    if (!part.has_layer() && !part.has_extents()) items.emplace_back();
    items.back() +=
        absl::BytesToHexString(part.SerializeAsString()) + " (" + derived_from(state, part) + ") ";
  });
  std::sort(items.begin(), items.end());
  return items;
}

}  // namespace

void expect_same_state(const State& live, const State& rebuilt, std::string_view how) {
  const auto ours = describe(live);
  const auto theirs = describe(rebuilt);
  const auto [a, b] = std::mismatch(ours.begin(), ours.end(), theirs.begin(), theirs.end());
  expect(a == ours.end() && b == theirs.end(), "{} gives {}where the live state has {}", how,
         b != theirs.end() ? *b : "nothing ", a != ours.end() ? *a : "nothing");
}

}  // namespace warren::sim

#include "salvage.h"

#include <fmt/format.h>
#include <spdlog/spdlog.h>

#include "warren/text.h"

namespace warren {

FileId Salvage::stand_in_for(NodeId node, FileId file) {
  const auto [entry, is_new] = stand_ins_.try_emplace(file, FileId{job_.state.next_id()});
  if (!is_new) return entry->second;
  const std::string name = fmt::format("salvaged-{}.warren-{}", raw(entry->second),
                                       Path(job_.global.paths().dir).filename().native());
  const FileId own_root{job_.state.member(node).profile.limits().root()};
  const Inode* root = job_.state.find(own_root);
  const FileId dir = root != nullptr && root->attr.nlink() > 0 ? own_root : FileId::root;
  job_.ledger.record_with([&, id = entry->second](pb::Event& event) {
    pb::Made& made = *event.mutable_made();
    made.set_file(raw(id));
    *made.mutable_name() = name_in(dir, name);
    made.mutable_attr()->set_mode(S_IFREG | S_IRUSR | S_IWUSR);
    made.mutable_attr()->set_nlink(1);
    made.mutable_attr()->set_uid(job_.global.capabilities().uid);
    made.mutable_attr()->set_gid(job_.global.capabilities().gid);
  });
  return entry->second;
}

void Salvage::sort_out(pb::Reported& reported) {
  const NodeId node{reported.node()};
  for (const auto& [file, extents] : sorters_[node].take_unplaced(job_.state, reported)) {
    pb::Written& redirected = *reported.add_written();
    redirected.set_file(raw(stand_in_for(node, file)));
    encode(extents, *redirected.mutable_extents());

    Extent span = extents.front();
    for (const Extent& extent : extents) {
      span.range = {std::min(span.range.begin, extent.range.begin),
                    std::max(span.range.end, extent.range.end)};
    }
    Losses losses;
    describe_losses(job_.state, describe_file(job_.state, file), {&span, 1}, losses);
    const std::string note = fmt::format("{}, saved in {}", losses[0],
                                         quote(job_.state.display_path(FileId{redirected.file()})));
    spdlog::warn("writes had no place in the journal: {}", note);
    job_.ledger.record_with([&](pb::Event& event) { event.set_lost(note); });
  }
}

void Salvage::finish(NodeId node) {
  sorters_.erase(node);
  for (const auto& [file, stand_in] : std::exchange(stand_ins_, {})) {
    if (job_.state.find(stand_in) != nullptr) job_.commits.commit(stand_in);
  }
}

}  // namespace warren

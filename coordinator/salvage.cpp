#include "salvage.h"

#include <fmt/format.h>
#include <spdlog/spdlog.h>

#include "losses.h"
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

void Salvage::sort_out(NodeId node, pb::Reported& reported) {
  const Stamp known = job_.state.member(node).reported_through;
  for (const pb::Written& written : reported.written()) {
    if (has_place(job_.state, node, FileId{written.file()})) continue;
    for (const Extent& extent : decode(written.extents())) {
      if (extent.stamp > known) cut_ = std::min(cut_, extent.stamp);
    }
  }
  if (cut_ == Stamp::max()) return;
  for (int i = 0, count = reported.written_size(); i < count; ++i) {
    const FileId file{reported.written(i).file()};
    std::vector<Extent> extents = decode(reported.written(i).extents());
    const auto late = std::stable_partition(
        extents.begin(), extents.end(),
        [&](const Extent& extent) { return extent.stamp < cut_ || extent.stamp <= known; });
    if (late == extents.end()) continue;
    reported.mutable_written(i)->clear_extents();
    encode({extents.begin(), late}, *reported.mutable_written(i)->mutable_extents());
    pb::Written& redirected = *reported.add_written();
    redirected.set_file(raw(stand_in_for(node, file)));
    encode({late, extents.end()}, *redirected.mutable_extents());

    Extent span{late->range, node};
    for (const Extent& extent : std::span(late, extents.end())) {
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

void Salvage::finish() {
  cut_ = Stamp::max();
  for (const auto& [file, stand_in] : std::exchange(stand_ins_, {})) {
    if (job_.state.find(stand_in) != nullptr) job_.commits.commit(stand_in);
  }
}

}  // namespace warren

#include "placement.h"

namespace warren {

std::optional<std::string> Placement::path(FileId file) const {
  if (file == FileId::root) return "";
  const auto path_of = [&](const auto& where) -> std::optional<std::string> {
    if (!where.places.empty()) return path(where.places.front());
    if (where.parked) return paths_.parked(file);
    return std::nullopt;
  };
  if (const Whereabouts* edited = lookup(edited_, file)) return path_of(*edited);
  const Inode* inode = state_.find(file);
  return inode != nullptr ? path_of(*inode) : std::nullopt;
}

std::string Placement::path(const Place& place) const {
  return join_path(path(place.dir).value_or(paths_.parked(place.dir)), place.on_global());
}

Target Placement::target(FileId file) const {
  const auto found = path(file);
  if (!found) return {};
  const Whereabouts* edited = lookup(edited_, file);
  return {*found, edited != nullptr ? edited->identity : state_.inode(file).identity};
}

Target Placement::target(FileId file, const pb::Name& name) const {
  const Whereabouts* edited = lookup(edited_, file);
  for (const Place& place : edited != nullptr ? edited->places : state_.inode(file).places) {
    if (place.is(name)) return {path(place), target(file).identity};
  }
  return {};
}

pb::Backing Placement::backing(FileId file, BodyId id, const Body* body) const {
  const Inode& inode = state_.inode(file);
  pb::Backing backing;
  backing.set_body(raw(id));
  backing.set_changed(inode.touched);
  backing.set_may_move(inode.pending_steps > 0 ||
                       (!state_.log().empty() && state_.log().begin()->second.has_rename_from()));
  if (body != nullptr && body->hidden) {
    backing.set_path(paths_.hidden(id));
    backing.set_mode((inode.attr.mode() & ACCESSPERMS) | S_IRUSR | S_IWUSR);
    backing.set_data_end(body->layers.front().extents.data_end().bytes);
  } else {
    backing.set_path(path(file).value_or(paths_.parked(file)));
  }
  const auto& identity = body != nullptr ? body->identity : inode.identity;
  if (identity) *backing.mutable_identity() = *identity;
  return backing;
}

Placement::Whereabouts& Placement::edit(FileId file) {
  const Inode& inode = state_.inode(file);
  return edited_.try_emplace(file, Whereabouts{inode.places, inode.identity, inode.parked})
      .first->second;
}

void add_sources(const State& state, std::span<const Extent> extents,
                 google::protobuf::RepeatedPtrField<pb::Source>& sources) {
  absl::btree_set<NodeId> nodes;
  for (const Extent& extent : extents) {
    if (!extent.is_hole()) nodes.insert(extent.node);
  }
  for (const NodeId node : nodes) {
    pb::Source& source = *sources.Add();
    source.set_node(raw(node));
    source.set_name(state.member(node).profile.name());
    if (const NodeId holder = state.holder(node); holder != NodeId{}) {
      source.set_endpoint(state.member(holder).profile.endpoint());
    }
  }
}

}  // namespace warren

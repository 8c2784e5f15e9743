#include "state.h"

namespace warren {
namespace {

using Emit = absl::FunctionRef<void(pb::Saved&&)>;

void save_member(NodeId id, const Member& member, Emit emit) {
  pb::Saved part;
  pb::SavedNode& saved = *part.mutable_node();
  saved.set_id(raw(id));
  *saved.mutable_profile() = member.profile;
  saved.set_presence(member.presence);
  saved.set_reported_through(raw(member.reported_through));
  saved.set_last_segment(raw(member.last_segment));
  saved.set_drained_bytes(member.drained.bytes);
  saved.set_contested_pages(member.contested_pages);
  saved.set_partner(raw(member.partner));
  saved.set_former_partner(raw(member.former_partner));
  for (const auto& [request, reply] : member.answers) {
    pb::Answered& answer = *saved.add_answers();
    answer.set_request(raw(request));
    answer.set_reply(reply);
  }
  for (const auto& [handle_id, handle] : member.handles) *saved.add_handles() = handle;
  emit(std::move(part));
}

void load_member(const pb::SavedNode& saved, Member& member) {
  member.profile = saved.profile();
  member.presence = saved.presence();
  member.reported_through = stamp_from(saved.reported_through());
  member.last_segment = SegmentId{saved.last_segment()};
  member.drained = Size{saved.drained_bytes()};
  member.contested_pages = saved.contested_pages();
  member.partner = NodeId{saved.partner()};
  member.former_partner = NodeId{saved.former_partner()};
  for (const pb::Answered& answer : saved.answers()) {
    member.answers[RequestId{answer.request()}] = answer.reply();
  }
}

void save_inode(FileId id, const Inode& inode, const std::vector<pb::Lock>& locks, Emit emit) {
  pb::Saved part;
  pb::SavedInode& saved = *part.mutable_inode();
  saved.set_id(raw(id));
  *saved.mutable_attr() = inode.attr;
  if (inode.identity) *saved.mutable_identity() = *inode.identity;
  saved.set_access(inode.access);
  saved.set_target(inode.target);
  if (inode.xattrs) *saved.mutable_xattrs() = *inode.xattrs;
  *saved.mutable_name() = name_in(inode.name.dir, inode.name.name);
  for (const Place& place : inode.places) {
    auto& saved_place = *saved.add_places();
    *saved_place.mutable_name() = name_in(place.dir, place.name);
    saved_place.set_alias(place.alias);
  }
  saved.set_body(raw(inode.body));
  saved.set_mtime_set_at(raw(inode.mtime_set_at));
  saved.set_touched(inode.touched);
  saved.set_parked(inode.parked);
  saved.set_held(inode.held);
  saved.set_incomplete(inode.incomplete);
  saved.mutable_locks()->Add(locks.begin(), locks.end());
  emit(std::move(part));
  if (!inode.entries) return;
  for (const auto& [name, entry] : *inode.entries) {
    pb::Saved entry_part;
    *entry_part.mutable_entry()->mutable_name() = name_in(id, name);
    entry_part.mutable_entry()->set_file(raw(entry.file));
    emit(std::move(entry_part));
  }
}

void load_inode(const pb::SavedInode& saved, Inode& inode) {
  if (saved.has_identity()) inode.identity = saved.identity();
  inode.access = saved.access();
  inode.target = saved.target();
  if (saved.has_xattrs()) inode.xattrs = std::make_unique<pb::Xattrs>(saved.xattrs());
  inode.name = Place::of(saved.name());
  for (const auto& place : saved.places()) {
    inode.places.push_back({FileId{place.name().dir()}, place.name().name(), place.alias()});
  }
  inode.body = BodyId{saved.body()};
  inode.mtime_set_at = stamp_from(saved.mtime_set_at());
  inode.touched = saved.touched();
  inode.parked = saved.parked();
  inode.held = saved.held();
  inode.incomplete = saved.incomplete();
}

void save_layer(const Layer& layer, Emit emit) {
  pb::Saved part;
  pb::SavedLayer& saved = *part.mutable_layer();
  if (layer.cap) saved.set_cap(layer.cap->bytes);
  saved.set_capped_at(raw(layer.capped_at));
  saved.set_size(layer.size.bytes);
  saved.set_resized(layer.resized);
  saved.set_since(raw(layer.since));
  saved.set_until(raw(layer.until));
  saved.set_commit(raw(layer.commit));
  emit(std::move(part));

  std::vector<Extent> batch;
  const auto emit_batch = [&] {
    pb::Saved extents;
    encode(std::exchange(batch, {}), *extents.mutable_extents());
    emit(std::move(extents));
  };
  layer.extents.visit(kWholeFile, [&](const Extent& extent) {
    batch.push_back(extent);
    if (batch.size() == kMaxExtentsPerMessage) emit_batch();
    return true;
  });
  if (!batch.empty()) emit_batch();
}

void load_layer(const pb::SavedLayer& saved, Body& body) {
  Layer& layer = body.layers.emplace_back();
  if (saved.has_cap()) layer.cap = Offset{saved.cap()};
  layer.capped_at = stamp_from(saved.capped_at());
  layer.size = Offset{saved.size()};
  layer.resized = saved.resized();
  layer.since = stamp_from(saved.since());
  layer.until = stamp_from(saved.until());
  layer.commit = StepId{saved.commit()};
  if (layer.commit != StepId{}) body.commits.insert(layer.commit);
}

}  // namespace

void State::save(Emit emit) const {
  pb::Saved job;
  *job.mutable_job() = job_;
  emit(std::move(job));
  for (const auto& [id, member] : members_) save_member(id, member, emit);
  for (const auto& [id, inode] : inodes_) save_inode(id, inode, locks(id), emit);
  for (const auto& [id, body] : bodies_) {
    pb::Saved part;
    part.mutable_body()->set_id(raw(id));
    part.mutable_body()->set_file(raw(body.file));
    part.mutable_body()->set_hidden(body.hidden);
    part.mutable_body()->set_displaced(body.displaced);
    part.mutable_body()->set_over_empty(body.over_empty);
    if (body.identity) *part.mutable_body()->mutable_identity() = *body.identity;
    emit(std::move(part));
    for (const Layer& layer : body.layers) save_layer(layer, emit);
  }
  for (const auto& [id, step] : log_) {
    pb::Saved part;
    *part.mutable_step() = step;
    emit(std::move(part));
  }
  for (const auto& [file, reservation] : reservations_) {
    pb::Saved part;
    *part.mutable_reservation() = reservation;
    emit(std::move(part));
  }
}

void State::load(const pb::Saved& part) {
  switch (part.part_case()) {
    case pb::Saved::kJob:
      job_ = part.job();
      return;
    case pb::Saved::kNode:
      load_member(part.node(), members_[NodeId{part.node().id()}]);
      for (const pb::Handle& handle : part.node().handles()) count_handle(handle);
      return;
    case pb::Saved::kInode: {
      const pb::SavedInode& saved = part.inode();
      const FileId file{saved.id()};
      Inode& inode = add_inode(file, saved.attr());
      load_inode(saved, inode);
      if (inode.identity && (inode.parked || !inode.places.empty())) {
        by_inode_number_[inode.identity->inode()] = file;
      }
      if (!saved.locks().empty()) locks_[file].assign(saved.locks().begin(), saved.locks().end());
      return;
    }
    case pb::Saved::kEntry: {
      const pb::Name& name = part.entry().name();
      entries_of(FileId{name.dir()})[name.name()].file = FileId{part.entry().file()};
      return;
    }
    case pb::Saved::kBody: {
      loading_ = BodyId{part.body().id()};
      Body& body = bodies_[loading_];
      body.file = FileId{part.body().file()};
      body.hidden = part.body().hidden();
      body.displaced = part.body().displaced();
      body.over_empty = part.body().over_empty();
      if (part.body().has_identity()) body.identity = part.body().identity();
      return;
    }
    case pb::Saved::kLayer:
      return load_layer(part.layer(), bodies_.at(loading_));
    case pb::Saved::kExtents:
      require(!bodies_.at(loading_).layers.empty(), EBADMSG);
      for (const Extent& extent : decode(part.extents())) {
        retain(extent);
        bodies_.at(loading_).layers.back().extents.insert(extent, [](const Extent&) {});
      }
      return;
    case pb::Saved::kStep:
      append(part.step());
      return;
    case pb::Saved::kReservation:
      return on(part.reservation());
    case pb::Saved::PART_NOT_SET:
      fail(EBADMSG, "the journal holds a part that this version of warren does not know");
  }
}

}  // namespace warren

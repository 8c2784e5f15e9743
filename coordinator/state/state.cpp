#include "state.h"

#include "coordinator/requests/lock_table.h"
#include "warren/global_dir.h"

namespace warren {

void State::apply(const pb::Event& event) {
  stamp_ = stamp_from(event.stamp());
  time_ = stamp_from(event.time());
  job_.set_clock(std::max(job_.clock(), event.stamp()));
  switch (event.kind_case()) {
    case pb::Event::kStarted:
      return on(event.started());
    case pb::Event::kJoined:
      return on(event.joined());
    case pb::Event::kAttached:
      return members_.at(NodeId{event.attached().node()})
          .profile.mutable_limits()
          ->set_root(event.attached().root());
    case pb::Event::kDeparted:
      members_.at(NodeId{event.departed().node()}).presence = event.departed().presence();
      return;
    case pb::Event::kPartnered:
      return on(event.partnered());
    case pb::Event::kAnswered:
      return on(event.answered());
    case pb::Event::kPaused:
      return job_.set_paused(event.paused());
    case pb::Event::kLearned:
      return on(event.learned());
    case pb::Event::kXattrsLearned:
      inodes_.at(FileId{event.xattrs_learned().file()}).xattrs =
          std::make_unique<pb::Xattrs>(event.xattrs_learned().xattrs());
      return;
    case pb::Event::kMade:
      return on_made(event.made(), stamp_);
    case pb::Event::kReserved:
      return on(event.reserved());
    case pb::Event::kClaimed:
      return on(event.claimed());
    case pb::Event::kLinked:
      return on(event.linked());
    case pb::Event::kRemoved:
      return on(event.removed());
    case pb::Event::kRenamed:
      return on(event.renamed());
    case pb::Event::kAttrSet:
      return on(event.attr_set());
    case pb::Event::kXattrSet:
      return on(event.xattr_set());
    case pb::Event::kOpened:
      return on_opened(event.opened());
    case pb::Event::kReleased:
      return on_released(event.released());
    case pb::Event::kHoldEnded:
      inodes_.at(FileId{event.hold_ended()}).held = false;
      return reap(FileId{event.hold_ended()});
    case pb::Event::kReported:
      return on(event.reported());
    case pb::Event::kResized:
      return on(event.resized());
    case pb::Event::kPunched:
      return on(event.punched());
    case pb::Event::kCommitted:
      return on(event.committed());
    case pb::Event::kStepFirmed:
      return on_step_firmed(StepId{event.step_firmed()});
    case pb::Event::kStepRetracted:
      return on_step_retracted(StepId{event.step_retracted()});
    case pb::Event::kDrained:
      return on(event.drained());
    case pb::Event::kLayerFinished:
      return on_layer_finished(BodyId{event.layer_finished()});
    case pb::Event::kPublished:
      return on(event.published());
    case pb::Event::kLocked:
      return on(event.locked());
    case pb::Event::kDisplaced:
      return on_displaced(BodyId{event.displaced()});
    case pb::Event::kAbandoned:
      return on(event.abandoned());
    case pb::Event::kNoted:
      if (job_.conflicts_size() < kMostNotes) job_.add_conflicts(event.noted());
      return;
    case pb::Event::kLost:
      if (job_.losses_size() < kMostNotes) job_.add_losses(event.lost());
      return;
    case pb::Event::kDirectoryRetimed:
      return on_directory_retimed(FileId{event.directory_retimed()});
    case pb::Event::kBatchBegun:
      return job_.set_begun_through(std::max(job_.begun_through(), event.batch_begun()));
    case pb::Event::KIND_NOT_SET:
      fail(EBADMSG, "the journal holds an event that this version of warren does not know");
  }
}

void State::on(const pb::Started& event) {
  job_.set_epoch(event.epoch());
  job_.set_host(event.host());
  job_.set_state(event.state());
  job_.set_job_nonce(event.job_nonce());
  job_.set_last_id(event.epoch() << kIdBitsPerEpoch);
}

void State::on(const pb::Joined& event) {
  Member& member = members_[NodeId{event.node()}];
  member.profile = event.profile();
  member.presence = pb::PRESENT;
  member.answers.clear();
}

void State::on(const pb::Partnered& event) {
  Member& member = members_.at(NodeId{event.node()});
  member.partner = NodeId{event.partner()};
  member.former_partner = NodeId{event.former_partner()};
}

void State::on(const pb::Answered& event) {
  auto& answers = members_.at(NodeId{event.node()}).answers;
  answers.erase(answers.begin(), answers.lower_bound(RequestId{event.oldest_unanswered()}));
  answers[RequestId{event.request()}] = event.reply();
}

void State::on(const pb::Locked& event) {
  auto& locks = locks_[FileId{event.file()}];
  set_lock(locks, event.lock());
  if (locks.empty()) locks_.erase(FileId{event.file()});
}

void State::count_handle(const pb::Handle& handle) {
  members_.at(NodeId{handle.node()}).handles[HandleId{handle.id()}] = handle;
  Openers& openers = openers_[FileId{handle.file()}];
  Openers::Handles& handles = openers.nodes[NodeId{handle.node()}];
  ++handles.all;
  if (handle.write() && handles.writing++ == 0) ++openers.writing_nodes;
  if (handle.append()) ++handles.appending;
  if (handle.bypass() && handles.bypassing++ == 0) ++openers.bypassing;
}

void State::on_opened(const pb::Handle& handle) {
  count_handle(handle);
  if (handle.write()) body_of(FileId{handle.file()});
}

void State::on_released(const pb::Handle& handle) {
  const FileId file{handle.file()};
  const NodeId node{handle.node()};
  members_.at(node).handles.erase(HandleId{handle.id()});
  Openers& openers = openers_.at(file);
  Openers::Handles& handles = openers.nodes.at(node);
  if (handle.write() && --handles.writing == 0) --openers.writing_nodes;
  if (handle.append()) --handles.appending;
  if (handle.bypass() && --handles.bypassing == 0) --openers.bypassing;
  if (--handles.all == 0) openers.nodes.erase(node);
  if (openers.nodes.empty()) openers_.erase(file);
  if (auto* locks = lookup(locks_, file)) {
    std::erase_if(*locks, [&](const pb::Lock& lock) {
      return lock.node() == handle.node() && lock.handle() == handle.id();
    });
    if (locks->empty()) locks_.erase(file);
  }
  if (handle.write()) changes_.to_review.push_back(inodes_.at(file).body);
  reap(file);
}

bool State::is_present(NodeId node) const {
  const Member* found = lookup(members_, node);
  return found != nullptr && found->presence == pb::PRESENT;
}

NodeId State::holder(NodeId node) const {
  const Member* origin = lookup(members_, node);
  if (origin == nullptr) return {};
  if (origin->presence == pb::PRESENT) return node;
  if (is_present(origin->former_partner)) return origin->former_partner;
  return is_present(origin->partner) ? origin->partner : NodeId{};
}

std::vector<StepId> State::loose_commits(FileId file) const {
  const auto* commits = lookup(loose_commits_, file);
  return commits != nullptr ? *commits : std::vector<StepId>{};
}

const Inode* State::find(FileId file) const { return lookup(inodes_, file); }

const Body* State::find(BodyId body) const { return lookup(bodies_, body); }

const Inode& State::inode(FileId file) const {
  const Inode* found = find(file);
  if (found == nullptr) fail(ESTALE);
  return *found;
}

const Entry* State::entry(const pb::Name& name) const {
  const Inode* dir = find(FileId{name.dir()});
  return dir != nullptr && dir->entries ? lookup(*dir->entries, name.name()) : nullptr;
}

FileId State::file_at(const pb::Name& name) const {
  const Entry* found = entry(name);
  return found != nullptr ? found->file : FileId{};
}

FileId State::reserved_at(const pb::Name& name) const {
  if (reserved_names_.empty()) return {};
  const FileId* file = lookup(reserved_names_, std::pair{FileId{name.dir()}, name.name()});
  return file != nullptr ? *file : FileId{};
}

std::vector<FileId> State::reserved_by(NodeId node) const {
  std::vector<FileId> files;
  for (const auto& [file, reservation] : reservations()) {
    if (is_reserved_by(file, node)) files.push_back(file);
  }
  return files;
}

bool State::is_reserved_by(FileId file, NodeId node) const {
  const pb::Reservation* reservation = lookup(reservations_, file);
  return reservation != nullptr && NodeId{reservation->handle().node()} == node;
}

FileId State::file_with(const pb::Identity& identity) const {
  const FileId* file = lookup(by_inode_number_, identity.inode());
  return file != nullptr && same_file(*inodes_.at(*file).identity, identity) ? *file : FileId{};
}

bool State::is_at_rest(const Inode& inode) const {
  return inode.identity && inode.pending_steps == 0 && !inode.parked &&
         !bodies_.contains(inode.body);
}

std::string State::display_path(FileId file) const {
  std::string path;
  for (const Inode* at = find(file); at != nullptr && at->name.dir != FileId{};
       at = find(at->name.dir)) {
    path = path.empty() ? at->name.name : join_path(at->name.name, path);
  }
  return path.empty() ? "." : path;
}

bool State::has_uncommitted_changes(const Inode& inode) const {
  const Body* body = find(inode.body);
  return body != nullptr && body->layers.back().is_changed();
}

const Openers& State::openers(FileId file) const {
  static const Openers kNobody;
  const Openers* found = lookup(openers_, file);
  return found != nullptr ? *found : kNobody;
}

const std::vector<pb::Lock>& State::locks(FileId file) const {
  static const std::vector<pb::Lock> kNone;
  const auto* found = lookup(locks_, file);
  return found != nullptr ? *found : kNone;
}

std::vector<FileId> State::held_files() const {
  std::vector<FileId> held;
  for (const auto& [file, inode] : inodes_) {
    if (inode.held) held.push_back(file);
  }
  std::sort(held.begin(), held.end());
  return held;
}

}  // namespace warren

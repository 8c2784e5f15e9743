#include <unistd.h>

#include "state.h"
#include "warren/xattrs.h"

namespace warren {
namespace {

// Some filesystems keep whole seconds only. That must not look like a change from outside.
bool same_time(int64_t ours, int64_t on_global) {
  constexpr int64_t kSecond = 1'000'000'000;
  return ours == on_global || on_global == ours - ours % kSecond;
}

// Takes over what changed on global, but not the traces that the drain itself left there.
pb::Attr adopted(const Inode& inode, const pb::Attr& found) {
  pb::Attr attr = found;
  attr.set_ino(inode.attr.ino());
  if (inode.touched) {
    const pb::Attr& ours = inode.attr;
    // A directory's time may be ahead, for a file in it that is not published yet.
    if (same_time(ours.mtime(), attr.mtime()) ||
        (inode.is_directory() && attr.mtime() < ours.mtime())) {
      attr.set_mtime(ours.mtime());
    }
    attr.set_atime(ours.atime());
    const bool same = attr.mtime() == ours.mtime() && attr.mode() == ours.mode() &&
                      attr.uid() == ours.uid() && attr.gid() == ours.gid() &&
                      (inode.is_directory() || attr.size() == ours.size());
    if (same) attr.set_ctime(ours.ctime());
  }
  return attr;
}

}  // namespace

bool State::would_learn(const Inode& inode, const pb::Attr& found, uint32_t access) {
  return access != inode.access ||
         adopted(inode, found).SerializeAsString() != inode.attr.SerializeAsString();
}

Inode& State::add_inode(FileId file, const pb::Attr& attr) {
  job_.set_last_id(std::max(job_.last_id(), raw(file)));
  Inode& inode = inodes_[file];
  inode.attr = attr;
  if (inode.is_directory()) inode.entries = std::make_unique<Entries>();
  if (inode.is_regular()) inode.body = BodyId{raw(file)};
  return inode;
}

void State::set_identity(FileId file, const pb::Identity& identity) {
  unindex(file);
  inodes_.at(file).identity = identity;
  by_inode_number_[identity.inode()] = file;
}

void State::unindex(FileId file) {
  const auto& identity = inodes_.at(file).identity;
  if (identity && file_with(*identity) == file) by_inode_number_.erase(identity->inode());
}

Entries& State::entries_of(FileId dir) {
  const auto& entries = inodes_.at(dir).entries;
  require_sense(entries != nullptr);
  return *entries;
}

void State::set_entry(const pb::Name& name, FileId file) {
  Entries& entries = entries_of(FileId{name.dir()});
  Entry& entry = entries[name.name()];
  entry.file = file;
  if (file != FileId{}) {
    inodes_.at(file).name = Place::of(name);
  } else if (entry.pending_steps == 0) {
    entries.erase(name.name());
  }
}

// A directory that vanished from global keeps its place, for files still to be published in it.
void State::forget_entry(const pb::Name& name) {
  const FileId file = file_at(name);
  if (file == FileId{}) return;
  set_entry(name, {});
  if (Inode& inode = inodes_.at(file); !inode.is_directory()) {
    lose_place(file, name, false);
    if (inode.places.empty()) inode.attr.set_nlink(0);
  }
  reap(file);
}

void State::on(const pb::Learned& event) {
  const FileId file{event.file()};
  const bool named = file != FileId::root;
  if (named && file_at(event.name()) != file) forget_entry(event.name());
  if (file == FileId{}) return;

  const bool is_new = !inodes_.contains(file);
  Inode& inode = is_new ? add_inode(file, event.attr()) : inodes_.at(file);
  if (is_new || is_at_rest(inode)) {
    const pb::Attr attr = adopted(inode, event.attr());
    if (attr.ctime() != inode.attr.ctime()) inode.xattrs.reset();
    inode.attr = attr;
    set_identity(file, event.identity());
    inode.access = event.access();
    inode.target = event.target();
  }
  if (named && file_at(event.name()) != file) {
    set_entry(event.name(), file);
    inode.places.push_back(Place::of(event.name()));
    reap(file);
  }
}

void State::touch(Inode& inode, Stamp stamp) {
  // Every change gets a new ctime: kernels rely on that to drop what they have cached.
  inode.attr.set_ctime(inode.touched ? std::max(raw(stamp), inode.attr.ctime() + 1) : raw(stamp));
  inode.touched = true;
}

void State::note_entry_change(const pb::Name& name, const Inode& child, int links) {
  Inode& dir = inodes_.at(FileId{name.dir()});
  touch(dir, stamp_);
  dir.attr.set_mtime(dir.attr.ctime());
  // Some filesystems give every directory one link.
  if (child.is_directory() && dir.attr.nlink() >= 2) {
    dir.attr.set_nlink(std::max(2U, dir.attr.nlink() + links));
  }
}

void State::on_made(const pb::Made& event, Stamp made_at) {
  const FileId file{event.file()};
  Inode& inode = add_inode(file, event.attr());
  inode.attr.set_ino(Inode::number_for(file));
  touch(inode, made_at);
  inode.attr.set_atime(raw(made_at));
  inode.attr.set_mtime(raw(made_at));
  inode.access = R_OK | W_OK | X_OK;
  inode.target = event.target();
  inode.xattrs = std::make_unique<pb::Xattrs>(event.xattrs());
  set_entry(event.name(), file);
  note_entry_change(event.name(), inode, +1);
  if (inode.is_regular()) return start_hidden_body(file, inode.body);

  pb::Step step = new_step(file);
  step.mutable_make();
  *step.mutable_name() = event.name();
  *step.mutable_attr() = inode.attr;
  append(std::move(step));
}

void State::on(const pb::Reservation& event) {
  const pb::Made& made = event.made();
  job_.set_last_id(std::max(job_.last_id(), made.file()));
  reservations_[FileId{made.file()}] = event;
  reserved_names_[{FileId{made.name().dir()}, made.name().name()}] = FileId{made.file()};
}

void State::on(const pb::Claim& event) {
  const auto ended = reservations_.extract(FileId{event.file()});
  require_sense(!ended.empty());
  const pb::Made& made = ended.mapped().made();
  reserved_names_.erase({FileId{made.name().dir()}, made.name().name()});
  if (event.made_at() == 0) return;
  on_made(made, stamp_from(event.made_at()));
  on_opened(ended.mapped().handle());
}

void State::on(const pb::Linked& event) {
  const FileId file{event.file()};
  Inode& inode = inodes_.at(file);
  touch(inode, stamp_);
  inode.attr.set_nlink(inode.attr.nlink() + 1);
  set_entry(event.name(), file);
  note_entry_change(event.name(), inode, 0);

  pb::Step step = new_step(file);
  step.mutable_link();
  *step.mutable_name() = event.name();
  append(std::move(step));
}

void State::drop_link(Inode& inode, bool hold) {
  touch(inode, stamp_);
  inode.attr.set_nlink(inode.is_directory() ? 0 : std::max(inode.attr.nlink(), 1U) - 1);
  inode.held = inode.held || hold;
  changes_.to_review.push_back(inode.body);
}

void State::on(const pb::Removed& event) {
  const FileId file = file_at(event.name());
  Inode& inode = inodes_.at(file);
  if (!inode.is_unborn()) {
    pb::Step step = new_step(file);
    step.mutable_remove();
    *step.mutable_name() = event.name();
    append(std::move(step));
  }
  set_entry(event.name(), {});
  note_entry_change(event.name(), inode, -1);
  drop_link(inode, event.hold());
  reap(file);
}

void State::on(const pb::Renamed& event) {
  const FileId file = file_at(event.from());
  const FileId replaced = file_at(event.to());
  Inode& inode = inodes_.at(file);
  if (!inode.is_unborn()) {
    pb::Step step = new_step(file);
    *step.mutable_rename_from() = event.from();
    *step.mutable_name() = event.to();
    if (replaced != FileId{} && !inodes_.at(replaced).is_unborn()) step.set_replaced(raw(replaced));
    append(std::move(step));
  }
  touch(inode, stamp_);
  set_entry(event.from(), {});
  set_entry(event.to(), file);
  note_entry_change(event.from(), inode, -1);
  note_entry_change(event.to(), inode, replaced == FileId{} ? +1 : 0);
  if (replaced == FileId{}) return;
  drop_link(inodes_.at(replaced), event.hold());
  reap(replaced);
}

void State::on(const pb::AttrSet& event) {
  const FileId file{event.file()};
  Inode& inode = inodes_.at(file);
  pb::AttrChange change = event.change();
  touch(inode, stamp_);
  if (change.has_mode()) {
    inode.attr.set_mode((inode.attr.mode() & S_IFMT) | change.mode());
    if (inode.xattrs) fit_acl_to_mode(*inode.xattrs, change.mode());
  }
  if (change.has_uid()) inode.attr.set_uid(change.uid());
  if (change.has_gid()) inode.attr.set_gid(change.gid());
  if (change.has_atime()) inode.attr.set_atime(change.atime());
  if (change.has_mtime()) {
    inode.attr.set_mtime(change.mtime());
    inode.mtime_set_at = stamp_;
  }
  // Old contents must never show with the time of the new: the commit brings the times along.
  if (has_uncommitted_changes(inode)) {
    change.clear_atime();
    change.clear_mtime();
  }
  if (inode.is_unborn() || inode.attr.nlink() == 0 || change.ByteSizeLong() == 0) return;
  pb::Step step = new_step(file);
  *step.mutable_set_attr() = change;
  append(std::move(step));
}

void State::on(const pb::XattrSet& event) {
  const FileId file{event.file()};
  Inode& inode = inodes_.at(file);
  touch(inode, stamp_);
  require_sense(inode.xattrs != nullptr);
  inode.attr.set_mode(change_xattr(*inode.xattrs, event.change(), inode.attr.mode()));
  if (inode.is_unborn() || inode.attr.nlink() == 0) return;
  pb::Step step = new_step(file);
  *step.mutable_set_xattr() = event.change();
  append(std::move(step));
}

void State::on_directory_retimed(FileId dir) {
  pb::Step step = new_step(dir);
  step.mutable_set_attr()->set_mtime(inodes_.at(dir).attr.mtime());
  append(std::move(step));
}

void State::unpark(FileId file) {
  pb::Step step = new_step(file);
  step.mutable_unpark();
  append(std::move(step));
}

// Lets go of whatever nothing needs any more.
void State::reap(FileId file) {
  Inode* inode = lookup(inodes_, file);
  if (inode == nullptr) return;
  if (inode->parked && inode->pending_steps == 0 && !inode->places.empty()) unpark(file);
  if (openers(file).writing_nodes > 0) return;
  const bool in_use = is_in_use(file);
  if (inode->attr.nlink() == 0 && !in_use) drop_uncommitted_layers(inode->body);
  if (const Body* body = find(inode->body)) {
    if (body->layers.size() > 1 || body->layers.back().is_changed()) return;
    if (body->hidden && (in_use || inode->pending_steps > 0)) return;
    drop_body(inode->body);
  }
  if (in_use || inode->pending_steps > 0) return;
  if (inode->parked) return unpark(file);
  if (file == FileId::root || !inode->places.empty()) return;
  // Its last known name may have gone from global without the job's doing.
  const pb::Name name = name_in(inode->name.dir, inode->name.name);
  if (file_at(name) == file) set_entry(name, {});
  unindex(file);
  inodes_.erase(file);
}

}  // namespace warren

#include "facts.h"

#include "coordinator/state/placement.h"

namespace warren {
namespace {

// How long a change from outside may go unseen by fstat. A lookup always looks.
constexpr Duration kAttrLifetime = 100ms;
// Files that the job only looked at are forgotten beyond this many.
constexpr size_t kMaxRemembered = 250'000;
constexpr size_t kMaxCached = 65'536;

bool is_same_file(const Inode& inode, const FileStatus& found) {
  if (((inode.attr.mode() ^ found.attr.mode()) & S_IFMT) != 0) return false;
  return inode.is_directory() || (inode.identity && same_file(*inode.identity, found.identity));
}

// What the job knows of a directory's names, taken at one moment.
struct Overlay {
  struct Item {
    bool settled;
    uint64_t ino;  // Zero if the job has removed the name.
    uint32_t mode;
  };
  absl::flat_hash_map<std::string, Item> items;

  pb::Listing over(const pb::Listing& found) const {
    pb::Listing listing;
    const auto add = [&](const std::string& name, uint64_t ino, uint32_t mode) {
      listing.add_names(name);
      listing.add_inos(ino);
      listing.add_modes(mode);
    };
    for (int i = 0; i < found.names_size(); ++i) {
      const Item* item = lookup(items, found.names(i));
      if (item != nullptr && item->settled) continue;
      add(found.names(i), item != nullptr ? item->ino : found.inos(i), found.modes(i));
    }
    for (const auto& [name, item] : items) {
      if (item.settled && item.ino != 0) add(name, item.ino, item.mode);
    }
    return listing;
  }
};

}  // namespace

Facts::Facts(Scheduler& scheduler, Ledger& ledger, Sessions& sessions, Global& global, Task on_idle)
    : scheduler_(scheduler),
      ledger_(ledger),
      state_(ledger.state()),
      sessions_(sessions),
      global_(global),
      on_idle_(std::move(on_idle)),
      busy_(scheduler, std::bind_front(&Facts::list, this)) {}

template <class Prepare, class Done>
void Facts::look(Prepare prepare, Done done) {
  if (!may_look()) return held_.push_back([=, this] { look(prepare, done); });
  scheduler_.in_background(prepare(),
                           [this, done, entry = looks_.insert(state_.last_step())](auto result) {
                             looks_.erase(entry);
                             done(std::move(result));
                             on_idle_();
                           });
}

// A move that failed, or that an earlier coordinator began, may or may not have happened.
bool Facts::is_directory_adrift() const {
  if (state_.has_published(StepId{state_.job().begun_through()})) return false;
  const pb::Step& head = state_.log().begin()->second;
  return head.has_rename_from() && state_.inode(FileId{head.file()}).is_directory();
}

StepId Facts::publishable_through() const {
  return looks_.empty() ? state_.last_step() : *looks_.begin();
}

bool Facts::hold_still() {
  holding_ = true;
  return looks_.empty();
}

void Facts::carry_on() {
  holding_ = false;
  for (const Task& task : std::exchange(held_, {})) task();
}

// The job's own changes decide what the name means, whatever global has.
bool Facts::is_settled(const pb::Name& name) const {
  if (name.dir() == 0) return !state_.is_at_rest(state_.inode(FileId::root));
  const Inode* dir = state_.find(FileId{name.dir()});
  if (dir == nullptr || !dir->identity || dir->attr.nlink() == 0) return true;
  if (state_.reserved_at(name) != FileId{}) return true;
  const Entry* entry = state_.entry(name);
  return entry != nullptr &&
         (entry->pending_steps > 0 || !state_.is_at_rest(state_.inode(entry->file)));
}

bool Facts::has_examined(const CallPtr& call, const pb::Name& name) {
  const auto is_name = [&](const pb::Name& other) { return Place::of(name).is(other); };
  if (is_settled(name) || std::any_of(call->examined.begin(), call->examined.end(), is_name)) {
    return true;
  }
  if (state_.entry(name) == nullptr && busy_.knows_absent(name)) return true;
  call->examined.push_back(name);
  if (may_look() && global_.capabilities().local) {
    if (const std::string path = path_of(name); global_.is_at_hand(path)) {
      learn(name, global_.examine(path));
      return true;
    }
  }
  examine(call, name);
  return false;
}

void Facts::on_made(FileId dir) {
  // A listing that is larger still would not end in time.
  if (!global_.capabilities().local && Size{state_.inode(dir).attr.size()} <= 4_MiB)
    busy_.on_made(dir);
}

bool Facts::has_recent_attrs(const CallPtr& call, FileId file) {
  const Inode& inode = state_.inode(file);
  const Instant* examined_at = lookup(examined_at_, file);
  if (examined_at != nullptr && scheduler_.now() - *examined_at < kAttrLifetime) return true;
  const pb::Name name = name_in(inode.name.dir, inode.name.name);
  return (file != FileId::root && state_.file_at(name) != file) || has_examined(call, name);
}

bool Facts::has_fresh_attrs(const CallPtr& call, FileId file) {
  if (!global_.capabilities().caches_attributes || call->refreshed) return true;
  const Inode& inode = state_.inode(file);
  const pb::Name name = name_in(inode.name.dir, inode.name.name);
  if (state_.file_at(name) != file || is_settled(name)) return true;
  call->refreshed = true;
  examine(call, name);
  return false;
}

std::string Facts::path_of(const pb::Name& name) const {
  return name.dir() == 0 ? "" : Placement(state_, global_.paths()).path(Place::of(name));
}

void Facts::examine(const CallPtr& call, const pb::Name& name) {
  const auto prepare = [this, name, refreshes = call->refreshed] {
    return [this, refreshes, path = path_of(name)] {
      if (refreshes) global_.refresh(path);
      return global_.examine(path);
    };
  };
  look(prepare, [this, call, name](const Result<std::optional<Finding>>& finding) {
    if (!finding) return sessions_.refuse(call, finding.error());
    if (!is_settled(name)) learn(name, *finding);
    sessions_.retry(call);
  });
}

void Facts::learn(const pb::Name& name, const std::optional<Finding>& finding) {
  FileId file = name.dir() == 0 ? FileId::root : state_.file_at(name);
  if (!finding && (file == FileId{} || file == FileId::root)) return;
  pb::Event event;
  pb::Learned& learned = *event.mutable_learned();
  *learned.mutable_name() = name;
  if (!finding) return ledger_.record(std::move(event));

  const FileStatus& found = finding->status;
  const bool known = file != FileId{} && is_same_file(state_.inode(file), found);
  if (!known) {
    file = found.attr.nlink() > 1 && !S_ISDIR(found.attr.mode()) ? state_.file_with(found.identity)
                                                                 : FileId{};
    if (file == FileId{} || !is_same_file(state_.inode(file), found)) {
      file = FileId{state_.next_id()};
      if (!S_ISDIR(found.attr.mode())) learned_.push_back(file);
    }
  }
  if (examined_at_.size() > kMaxCached) examined_at_.clear();
  examined_at_[file] = scheduler_.now();
  if (known && !State::would_learn(state_.inode(file), found.attr, finding->access)) return;
  learned.set_file(raw(file));
  *learned.mutable_attr() = found.attr;
  *learned.mutable_identity() = found.identity;
  learned.set_access(finding->access);
  learned.set_target(finding->target);
  ledger_.record(std::move(event));
  if (learned_.size() > kMaxRemembered) forget_oldest();
}

// A kernel that still uses its id gets ESTALE, and looks the name up again.
void Facts::forget_oldest() {
  const FileId file = learned_.front();
  learned_.pop_front();
  const Inode* inode = state_.find(file);
  if (inode == nullptr || inode->touched || !state_.is_at_rest(*inode) || state_.is_in_use(file)) {
    return;
  }
  for (const Place& place : std::vector(inode->places)) {
    ledger_.record_with([&](pb::Event& event) {
      *event.mutable_learned()->mutable_name() = name_in(place.dir, place.name);
    });
  }
}

bool Facts::has_xattrs(const CallPtr& call, FileId file) {
  if (state_.inode(file).xattrs) return true;
  look(
      [this, file] {
        const Target target = Placement(state_, global_.paths()).target(file);
        return [this, target] { return target ? global_.xattrs(target) : pb::Xattrs{}; };
      },
      [this, call, file](const Result<pb::Xattrs>& xattrs) {
        // The publisher may have moved the file, which is not known until its batch has ended.
        constexpr int kMaxAttempts = 5;
        const bool in_batch = !state_.has_published(StepId{state_.job().begun_through()});
        const int errnum = xattrs ? 0 : xattrs.error().errnum;
        const bool may_have_moved = in_batch && (errnum == ENOENT || errnum == ESTALE);
        if (may_have_moved || (!xattrs && ++call->xattr_attempts < kMaxAttempts)) {
          return scheduler_.after(20ms, [=, this] { sessions_.retry(call); });
        }
        if (!xattrs) return sessions_.refuse(call, xattrs.error());
        if (const Inode* inode = state_.find(file); inode != nullptr && !inode->xattrs) {
          ledger_.record_with([&](pb::Event& event) {
            event.mutable_xattrs_learned()->set_file(raw(file));
            *event.mutable_xattrs_learned()->mutable_xattrs() = *xattrs;
          });
        }
        sessions_.retry(call);
      });
  return false;
}

bool Facts::can_store(const CallPtr& call, const pb::Made& sample) {
  // Global cares how long a symlink or a user's attribute is, not what it says.
  pb::Made shape = sample;
  shape.mutable_target()->assign(sample.target().size(), 'x');
  for (pb::Xattr& xattr : *shape.mutable_xattrs()->mutable_entries()) {
    if (xattr.name().starts_with("user.")) xattr.set_value(std::to_string(xattr.value().size()));
  }
  std::string key = shape.SerializeAsString();
  if (storable_.contains(key)) return true;
  scheduler_.in_background([this, sample] { global_.try_out(sample); },
                           [this, call, key = std::move(key)](const Result<void>& result) {
                             if (!result) return sessions_.refuse(call, {result.error().errnum});
                             if (storable_.size() > kMaxCached) storable_.clear();
                             storable_.insert(key);
                             sessions_.retry(call);
                           });
  return false;
}

void Facts::list(FileId dir, Callback<pb::Listing> done) {
  look(
      [this, dir] {
        Overlay overlay;
        const Inode* inode = state_.find(dir);
        const bool on_global = inode != nullptr && inode->identity && inode->attr.nlink() > 0;
        static const Entries kNone;
        for (const auto& [name, entry] : inode != nullptr ? *inode->entries : kNone) {
          const Inode* child = state_.find(entry.file);
          const bool settled = !on_global || entry.pending_steps > 0 || !state_.is_at_rest(*child);
          if (child == nullptr) {
            overlay.items[name] = {true, 0, 0};
          } else if (settled || child->touched) {
            overlay.items[name] = {settled, child->attr.ino(), child->attr.mode()};
          }
        }
        if (dir == FileId::root) overlay.items[std::string(kWarrenDir)] = {true, 0, 0};
        const auto path = on_global ? Placement(state_, global_.paths()).path(dir) : std::nullopt;
        return [this, path, overlay = std::move(overlay)] {
          return overlay.over(path ? global_.list(*path) : pb::Listing{});
        };
      },
      std::move(done));
}

}  // namespace warren

#include "directory_tasks.h"

#include <absl/container/flat_hash_set.h>
#include <unistd.h>

#include "names.h"
#include "resume_log.h"
#include "whole_directory.h"

namespace warren::copying {
namespace {

// On a local disk, so many names take less time to examine than to hand to another task.
constexpr ptrdiff_t kFewNames = 512;

using NameSet = absl::flat_hash_set<std::string_view, std::hash<std::string_view>>;

const std::string& path_of(const Site& site) { return site.task().directory().path(); }

// Only a followed link, or a mount, can lead the walk back up or into its own copy.
void refuse_loops(Site& site) {
  if (path_of(site).empty()) return;
  const Status here = cached_status(site.source());
  const auto target = look_up(AT_FDCWD, site.root().target.c_str(), true);
  if (target && same_inode(*target, here)) fail(ELOOP, "it leads into the destination");
  if (!site.plan().follows_links()) return;
  Fd above = site.open_directory(site.root().source, "", true);
  for (const Path& step : Path(path_of(site))) {
    if (same_inode(cached_status(above), here))
      fail(ELOOP, "it leads back to a directory above it");
    above = open_at(above, step.c_str(), O_PATH | O_DIRECTORY, "open the directory");
  }
}

bool leads_into(Site& site, const char* link, const Status& place) {
  const auto names = [&](const Path& path, const Status& file, bool follow) {
    const auto found = attempt([&] { return look_up(site.source().get(), path.c_str(), follow); });
    return found && *found && same_inode(**found, file);
  };
  // Nothing is lost with a hard link in another directory.
  const auto is_place = [&](const Path& path) {
    return names(path, place, false) &&
           (S_ISDIR(place.stx_mode) || names(path.parent_path().empty() ? "." : path.parent_path(),
                                             cached_status(site.target()), true));
  };
  std::error_code unreachable;
  for (Path above = canonical(site.source().path() / link, unreachable); above.has_relative_path();
       above = above.parent_path()) {
    if (is_place(above)) return true;
  }
  return is_place(read_link(site.source(), link));  // The place may be a link itself.
}

// What the link leads to would count as an extra, and be deleted before it is copied.
void refuse_link_into_destination(Site& site, const char* name) {
  const auto link = look_up(site.source().get(), name);
  if (!link || !S_ISLNK(link->stx_mode)) return;
  const auto target = look_up(AT_FDCWD, site.root().target.c_str(), true);
  if (target && leads_into(site, name, *target))
    fail(ELOOP, "it leads into the destination, where --delete would remove it; move that away");
}

// An earlier copy may have left the directory read-only, as its source is. FINISH closes it again.
void open_up(Site& site, const Status& status) {
  if ((status.stx_mode & S_IRWXU) == S_IRWXU || status.stx_uid != ::geteuid() || ::geteuid() == 0 ||
      site.options().dry_run) {
    return;
  }
  Inode(site.target(), false).set_mode((status.stx_mode & ALLPERMS) | S_IRWXU);
}

bool are_few(const Site& site, const std::string& names) {
  return site.context().is_local && std::ranges::count(names, '\0') <= kFewNames;
}

enum class Target { found, made, left_to_copy };

Target make_target(Site& site, const std::string& names) {
  const bool is_root = path_of(site).empty();
  if (is_root && !site.root().takes_attributes) return Target::found;
  const auto [parent, name] = site.find_in_parent();
  const char* const at = name.empty() ? "." : name.c_str();
  const bool dry_run = site.options().dry_run;
  // Until it is finished it is private, since its mode means nothing without its owner.
  const auto make = [&, &parent = parent] {
    site.await_lease();
    return dry_run ? 0 : ::mkdirat(parent.get(), at, S_IRWXU);
  };
  auto existing = is_root || dry_run || site.context().is_local ? look_up(parent.get(), at, is_root)
                                                                : std::nullopt;
  if (!existing && !is_root && are_few(site, names) && offer_whole_directory(site, parent, names)) {
    return Target::left_to_copy;
  }
  if (!existing && make() != 0) {
    if (errno != EEXIST) check(-1, "make the directory");
    fresh_status(parent);
    existing = look_up(parent.get(), at, is_root);
    require(existing.has_value(), ESTALE);
  }
  if (existing && S_ISDIR(existing->stx_mode)) {
    open_up(site, *existing);
    return Target::found;
  }
  if (existing) {
    if (!site.options().mirror) fail(ENOTDIR, "the target is not a directory; remove it first");
    site.await_lease();
    if (!dry_run) check(::unlinkat(parent.get(), at, 0), "remove what is in the way");
    check(make(), "make the directory");
  }
  site.note_change("mkdir", "");
  return Target::made;
}

std::string source_names(Site& site) {
  const auto chosen = site.root().chosen.find(path_of(site));
  return chosen != site.root().chosen.end() ? chosen->second : read_directory(site.source());
}

// Sorts the names of both sides into the outcome.
void compare_listings(Site& site, const std::string& names) {
  msg::Outcome& outcome = site.outcome();
  const auto listing = attempt([&] { return read_directory(site.target()); });
  if (!listing && listing.error().errnum == EACCES && !site.options().delete_extras) {
    return outcome.set_present(names);  // A drop box, where any name may exist.
  }
  if (!listing) throw Failure(listing.error());
  NameSet others;
  for_each_name(*listing, [&](std::string_view name) { others.insert(name); });
  const std::string& new_name = site.root().new_name;
  for_each_name(names, [&](std::string_view name) {
    const bool present = others.erase(new_name.empty() ? name : new_name) != 0;
    add_name(*(present ? outcome.mutable_present() : outcome.mutable_fresh()), name);
  });
  const bool deletes = site.options().delete_extras && !site.root().chosen.contains(path_of(site));
  absl::flat_hash_set<uint64_t> own_tags;
  for (const std::string_view name : others) {
    const auto tag = tag_of_draft(name);
    if (tag && own_tags.empty()) {
      for_each_name(
          names, [&](std::string_view own) { own_tags.insert(draft_tag(site.target_name(own))); });
    }
    if (tag && own_tags.contains(*tag)) {
      add_name(*outcome.mutable_litter(), name);
    } else if (deletes) {
      add_name(*outcome.mutable_extra(), name);
    }
  }
}

// What a file needs, if `other` in `directory` is to stand for it.
msg::Entry::Need judge(Site& site, const char* name, const Status& source, const Volume& volume,
                       const Fd& directory, const char* other_name, const Status& other,
                       bool trust_times) {
  if (type_of(source) != type_of(other)) return msg::Entry::COPYING;
  const bool same_time = volume.same_time(source, other);
  if (S_ISREG(source.stx_mode)) {
    if (source.stx_size != other.stx_size) return msg::Entry::COPYING;
    if (!trust_times) return msg::Entry::COMPARISON;
    if (!same_time) return msg::Entry::COPYING;
  } else if (S_ISLNK(source.stx_mode)
                 ? read_link(site.source(), name) != read_link(directory, other_name)
                 : source.stx_rdev_major != other.stx_rdev_major ||
                       source.stx_rdev_minor != other.stx_rdev_minor) {
    return msg::Entry::COPYING;
  }
  const MetadataRules& rules = site.context().rules;
  const Metadata wanted =
      rules.of_source({site.source(), name, site.plan().follows_links()}, source);
  const auto found = attempt([&] {
    return rules.of_target({directory, other_name, false}, other, wanted);
  });
  if (found && same_time && rules.match(wanted, *found)) return msg::Entry::NOTHING;
  // Its other names, as in an older snapshot, must keep their attributes.
  return !found || other.stx_nlink > source.stx_nlink ? msg::Entry::COPYING
                                                      : msg::Entry::ATTRIBUTES;
}

bool can_borrow(Site& site, const char* name, const Status& source) {
  if (site.options().link_dest.empty() || !S_ISREG(source.stx_mode) || !site.link_dest())
    return false;
  const auto older = look_up(site.link_dest().get(), name);
  return older && judge(site, name, source, site.context().volumes.target(site.link_dest(), *older),
                        site.link_dest(), name, *older, true) == msg::Entry::NOTHING;
}

void examine(Site& site, const char* name, bool may_exist) {
  const CopyOptions& options = site.options();
  if (options.delete_extras && site.plan().follows_links())
    refuse_link_into_destination(site, name);
  const Status source = site.source_status(name);
  msg::Entry entry;
  entry.set_need(msg::Entry::COPYING);
  entry.set_type(type_of(source));
  if (!S_ISDIR(source.stx_mode)) {
    Volumes& volumes = site.context().volumes;
    if (S_ISREG(source.stx_mode)) entry.set_size(source.stx_size);
    entry.set_version(version_of(source));
    if (options.hard_links && source.stx_nlink > 1) {
      entry.set_link_count(source.stx_nlink);
      entry.set_source_id(volumes.identify(site.source(), name, source));
    }
    const std::string target_name = site.target_name(name);
    const auto target =
        may_exist ? look_up(site.target().get(), target_name.c_str()) : std::nullopt;
    if (target && options.mirror) {
      entry.set_need(judge(site, name, source, site.volume(), site.target(), target_name.c_str(),
                           *target, !options.compare_contents));
    } else if (target) {
      if (S_ISDIR(target->stx_mode)) fail(EISDIR, "the target is a directory; remove it first");
      entry.set_receipt(receipt_for(source, *target, site.plan().style()));
    }
    if (target && S_ISLNK(source.stx_mode) && entry.need() == msg::Entry::COPYING &&
        leads_into(site, name, *target)) {
      fail(ELOOP, "it is a link to what it would replace, which was kept; remove the link");
    }
    if (target && options.hard_links && target->stx_nlink > 1 && !S_ISDIR(target->stx_mode)) {
      entry.set_target_id(volumes.identify(site.target(), target_name.c_str(), *target));
    }
    if (entry.need() == msg::Entry::COPYING && can_borrow(site, name, source)) {
      entry.set_need(msg::Entry::BORROWING);
    }
  }
  if (entry.need() == msg::Entry::NOTHING && entry.link_count() == 0 && entry.target_id() == 0) {
    return site.outcome().set_unchanged(site.outcome().unchanged() + 1);
  }
  entry.set_name(name);
  *site.outcome().add_entries() = std::move(entry);
}

void examine_all(Site& site, const std::string& names, bool may_exist) {
  site.source();
  if (may_exist) site.target();
  for_each_name(names, [&](std::string_view name) {
    site.guard(name, [&] { examine(site, name.data(), may_exist); });
  });
}

// The attributes of the task's directory on both sides.
struct DirectoryAttributes {
  explicit DirectoryAttributes(Site& site)
      : source(site.context().rules.of_source({site.source(), false}, fresh_status(site.source()))),
        target(site.context().rules.of_target({site.target(), false}, fresh_status(site.target()),
                                              source)),
        differ(
            !site.context().rules.match(source, target) ||
            (site.options().preserve && !site.volume().same_time(source.status, target.status))) {}

  Metadata source;
  Metadata target;
  bool differ;
};

// Does the work of three tasks for a directory that has not changed.
void examine_at_once(Site& site, const std::string& names) {
  msg::Outcome& outcome = site.outcome();
  examine_all(site, names, true);
  const auto is_right = attempt([&] {
    return site.options().mirror && outcome.entries().empty() && outcome.errors().empty() &&
           site.volume().kind() == Volume::Kind::local && !DirectoryAttributes(site).differ;
  });
  const bool is_unchanged = is_right && *is_right;
  // A draft would have changed the directory's time.
  if (!is_unchanged || site.options().delete_extras) compare_listings(site, names);
  outcome.clear_fresh();
  outcome.clear_present();
  const bool is_finished = is_unchanged && outcome.extra().empty() && outcome.litter().empty();
  outcome.set_stage(is_finished ? msg::Outcome::FINISHED : msg::Outcome::MADE);
}

void count_deletion(Site& site, std::string_view name) {
  if (site.task().litter()) return;
  site.outcome().set_deleted(site.outcome().deleted() + 1);
  site.note_change("delete", name);
}

bool is_absent(const Error& error) { return error.errnum == ENOENT || error.errnum == ENOTDIR; }

}  // namespace

void list_directory(Site& site) {
  refuse_loops(site);
  std::string names = source_names(site);
  const auto target = attempt([&] { return make_target(site, names); });
  if (!target && site.options().dry_run && is_absent(target.error())) {
    site.note_change("mkdir", "");  // As was its parent.
  } else if (!target) {
    throw Failure(target.error());
  } else if (*target == Target::left_to_copy) {
    return site.outcome().set_stage(msg::Outcome::WHOLE);
  }
  if (!target || *target == Target::made) {
    site.outcome().set_fresh(std::move(names));
  } else if (are_few(site, names)) {
    return examine_at_once(site, names);
  } else {
    compare_listings(site, names);
  }
  site.outcome().set_stage(msg::Outcome::MADE);
}

void examine_names(Site& site) { examine_all(site, site.task().names(), site.task().may_exist()); }

void remove_names(Site& site) {
  fresh_status(site.target());
  for_each_name(site.task().names(), [&](std::string_view name) {
    site.guard(name, [&] {
      const auto status = look_up(site.target().get(), name.data());
      if (status && S_ISDIR(status->stx_mode)) {
        return site.outcome().add_entries()->set_name(std::string(name));
      }
      site.await_lease();
      if (!site.options().dry_run && ::unlinkat(site.target().get(), name.data(), 0) != 0 &&
          errno != ENOENT) {
        check(-1, "unlink");
      }
      count_deletion(site, name);
    });
  });
}

void sweep_directory(Site& site) { compare_listings(site, source_names(site)); }

void empty_directory(Site& site) {
  open_up(site, site.target_status());
  site.outcome().set_extra(read_directory(site.target()));
}

void remove_directory(Site& site) {
  const auto [parent, name] = site.find_in_parent();
  site.await_lease();
  if (!site.options().dry_run && ::unlinkat(parent.get(), name.c_str(), AT_REMOVEDIR) != 0 &&
      errno != ENOENT) {
    check(-1, "rmdir");
  }
  count_deletion(site, "");
}

void finish_directory(Site& site) {
  const CopyOptions& options = site.options();
  if (options.dry_run && !attempt([&] { site.target(); })) return;
  if (!path_of(site).empty() || site.root().takes_attributes) {
    const auto [source, target, differs] = DirectoryAttributes(site);
    if (differs && options.dry_run) {
      site.note_change("update", "");
    } else if (differs) {
      site.await_lease();
      const Result<void> applied =
          site.context().rules.apply(source, {site.target(), false}, target, true);
      // A plain copy may add to a directory of someone else's.
      if (options.preserve || target.status.stx_uid == ::geteuid())
        site.record_attributes("", applied);
    }
  }
  if (options.dry_run) return;
  site.volume().sync_directory(site.target());
  if (path_of(site).empty()) site.volume().sync_directory(site.find_in_parent().first);
}

}  // namespace warren::copying

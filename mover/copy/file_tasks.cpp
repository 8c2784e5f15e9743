#include "file_tasks.h"

#include <sys/sysmacros.h>
#include <unistd.h>

#include "contents.h"
#include "names.h"
#include "resume_log.h"
#include "warren/global_dir.h"
#include "whole_directory.h"

namespace warren::copying {
namespace {

Range whole(const Status& status) { return {{}, {status.stx_size}}; }

Fd open_inode(const Fd& directory, const std::string& name) {
  return open_at(directory, name.c_str(), O_PATH | O_NOFOLLOW, "open the target");
}

Fd open_to_compare(const Fd& directory, const std::string& name) {
  return open_at(directory, name.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK, "open the target");
}

// A target that cannot be read counts as different, and is replaced.
bool has_same_contents(const Fd& source, const Fd& directory, const std::string& name,
                       Range range) {
  const auto other = attempt([&] { return open_to_compare(directory, name); });
  return other && same_contents(source, *other, range, false);
}

Fd create_file(Site& site, const std::string& name, mode_t mode) {
  // Over NFS, exclusive creation costs a second call, and nobody can have guessed the name.
  const int exclusive = site.volume().kind() == Volume::Kind::nfs ? 0 : O_EXCL;
  site.await_lease();
  return open_at(site.target(), name.c_str(), O_RDWR | O_CREAT | O_NOFOLLOW | exclusive, "create",
                 mode);
}

// False if the file lacks one. It is then not finished, and the next run must say so again.
bool give_attributes(Site& site, const msg::Entry& entry, const Metadata& source, const Inode& file,
                     const Status& status) {
  const MetadataRules& rules = site.context().rules;
  const Metadata target =
      site.target_gives_acls() ? rules.of_target(file, status, source) : Metadata{status};
  const int errors = site.outcome().errors_size();
  site.record_attributes(entry.name(), rules.apply(source, file, target, true));
  return site.outcome().errors_size() == errors;
}

void add_receipt(Site& site, Drafts& drafts, const Status& source, const Fd& draft) {
  if (site.plan().resume_log.empty()) return;
  drafts.receipts.push_back(receipt_for(source, fresh_status(draft), site.plan().style()));
}

const std::string& name_draft(Site& site, Drafts::Draft& draft) {
  const std::string& name = draft.entry->name();
  return draft.name = site.task().whole() ? name : draft_name(site.target_name(name));
}

void write_regular(Site& site, Drafts::Draft& made, Drafts& drafts) {
  const msg::Entry& entry = *made.entry;
  const MetadataRules& rules = site.context().rules;
  const Fd source = site.open_source(entry.name().c_str());
  const Status status = status_at_open(source);
  if (!S_ISREG(status.stx_mode)) fail_as_changed();
  const Metadata wanted = rules.of_source({source, true}, status);
  const mode_t mode = rules.first_mode(wanted, site.target_status(), site.target_gives_acls());
  if (site.volume().kind() == Volume::Kind::local && !site.task().whole()) {
    made.nameless = NamelessFile::create(site.context().nameless, site.target(), mode);
  }
  const Fd named = made.nameless ? Fd() : create_file(site, name_draft(site, made), mode);
  const Fd& draft = made.nameless ? made.nameless->fd() : named;
  copy_contents(source, draft, status, site.options());
  if (site.options().verify && !same_contents(source, draft, whole(status), true))
    fail_verification();
  if (version_of(fresh_status(source)) != version_of(status)) fail_as_changed();
  const bool is_finished =
      give_attributes(site, entry, wanted, {draft, true}, cached_status(draft));
  site.volume().sync_file(draft);
  if (is_finished) add_receipt(site, drafts, status, draft);
  site.outcome().set_bytes(site.outcome().bytes() + status.stx_size);
}

Metadata source_metadata(Site& site, const msg::Entry& entry) {
  const Status status = site.source_status(entry.name().c_str());
  if (type_of(status) != entry.type()) fail_as_changed();
  return site.context().rules.of_source(
      {site.source(), entry.name().c_str(), site.plan().follows_links()}, status);
}

void write_special(Site& site, Drafts::Draft& made, Drafts& drafts) {
  const msg::Entry& entry = *made.entry;
  const std::string& name = name_draft(site, made);
  const Metadata wanted = source_metadata(site, entry);
  const int directory = site.target().get();
  site.await_lease();
  check(S_ISLNK(entry.type())
            ? ::symlinkat(read_link(site.source(), entry.name().c_str()).c_str(), directory,
                          name.c_str())
            : ::mknodat(directory, name.c_str(), entry.type() | S_IRUSR | S_IWUSR,
                        makedev(wanted.status.stx_rdev_major, wanted.status.stx_rdev_minor)),
        "create");
  const Fd draft = open_inode(site.target(), name);
  if (give_attributes(site, entry, wanted, {draft, false}, cached_status(draft)))
    add_receipt(site, drafts, wanted.status, draft);
}

// False if the file cannot come from --link-dest after all, as on another filesystem.
bool borrow(Site& site, const msg::Entry& entry, const std::string& name) {
  const char* const own = entry.name().c_str();
  if (site.options().compare_contents && !has_same_contents(site.open_source(own), site.link_dest(),
                                                            entry.name(), {{}, {entry.size()}})) {
    return false;
  }
  site.await_lease();
  return site.options().dry_run ||
         ::linkat(site.link_dest().get(), own, site.target().get(), name.c_str(), 0) == 0;
}

// False if the target cannot be kept after all.
bool update(Site& site, const msg::Entry& entry) {
  const MetadataRules& rules = site.context().rules;
  const Metadata source = source_metadata(site, entry);
  const Fd file = open_inode(site.target(), site.target_name(entry.name()));
  const Status status = fresh_status(file);
  if (type_of(status) != entry.type()) return false;
  const Metadata target = rules.of_target({file, false}, status, source);
  const bool same_time = site.volume().same_time(source.status, status);
  if (same_time && rules.match(source, target)) {
    site.outcome().set_unchanged(site.outcome().unchanged() + 1);
    return true;
  }
  if (status.stx_nlink > source.status.stx_nlink) return false;
  // The source has been written since it was judged, and its new time must not vouch for old data.
  if (S_ISREG(entry.type()) && version_of(source.status) != entry.version()) return false;
  if (!site.options().dry_run) {
    site.await_lease();
    site.record_attributes(entry.name(), rules.apply(source, {file, false}, target, !same_time));
    if (site.volume().kind() == Volume::Kind::other && S_ISREG(entry.type())) {
      const Fd opened(::open(file.path().c_str(), O_RDONLY | O_CLOEXEC));
      if (opened) site.volume().sync_file(opened);
    }
  }
  site.outcome().set_updated(site.outcome().updated() + 1);
  site.note_change("update", entry.name());
  return true;
}

// Renames over anything. A directory in the way takes a draft's name, and so is swept up.
void put_in_place(Site& site, const Fd& directory, const std::string& draft,
                  const std::string& name) {
  const auto rename = [&](const std::string& from, const std::string& to) {
    site.await_lease();
    return ::renameat(directory.get(), from.c_str(), directory.get(), to.c_str());
  };
  if (rename(draft, name) == 0) return;
  if (errno != EISDIR || !site.options().mirror) check(-1, "rename");
  site.outcome().set_littered(true);
  check(rename(name, draft_name(name)), "move a directory out of the way");
  check(rename(draft, name), "rename");
}

void make_links(Site& site, const msg::Entry& entry, bool is_new) {
  if (entry.links().empty()) return;
  const std::string name = site.target_name(entry.name());
  for (const msg::Place& link : entry.links()) {
    const std::string link_name(last_name(link.path()));
    const auto open = [&] {
      return site.open_directory(site.plan().roots.at(link.root()).target, parent_path(link.path()),
                                 false);
    };
    const auto is_in_place = [&] {
      const auto existing = look_up(open().get(), link_name.c_str());
      return existing && same_inode(*existing, cached_status(open_inode(site.target(), name)));
    };
    if (const auto found = is_new ? false : attempt(is_in_place); found && *found) {
      site.outcome().set_unchanged(site.outcome().unchanged() + 1);
      continue;
    }
    if (!site.options().dry_run) {
      const Fd directory = open();
      const std::string draft = draft_name(link_name);
      site.await_lease();
      check(::linkat(site.target().get(), name.c_str(), directory.get(), draft.c_str(), 0), "link");
      const Result<void> placed = attempt([&] { put_in_place(site, directory, draft, link_name); });
      // A rename between two names of one file leaves both.
      if (!placed || !is_new) ::unlinkat(directory.get(), draft.c_str(), 0);
      placed.or_throw();
    }
    site.outcome().set_linked(site.outcome().linked() + 1);
    if (site.options().on_change) {
      msg::Change& change = *site.outcome().add_changes();
      change.set_verb("link");
      change.set_path(site.plan().target_path(link));
    }
  }
}

void count_published(Site& site, const Drafts::Draft& draft) {
  msg::Outcome& outcome = site.outcome();
  draft.borrowed ? outcome.set_linked(outcome.linked() + 1)
                 : outcome.set_copied(outcome.copied() + 1);
  site.note_change(draft.borrowed ? "link" : "copy", draft.entry->name());
  make_links(site, *draft.entry, !draft.borrowed);
}

bool can_keep(Site& site, const msg::Entry& entry) {
  switch (entry.need()) {
    case msg::Entry::NOTHING:
      site.outcome().set_unchanged(site.outcome().unchanged() + 1);
      return true;
    case msg::Entry::ATTRIBUTES:
      return update(site, entry);
    case msg::Entry::COMPARISON:
      return has_same_contents(site.open_source(entry.name().c_str()), site.target(),
                               site.target_name(entry.name()), {{}, {entry.size()}}) &&
             update(site, entry);
    default:
      return false;
  }
}

void discard(Site& site, const Drafts::Draft& draft) {
  if (!draft.name.empty()) ::unlinkat(site.target().get(), draft.name.c_str(), 0);
}

void give_name(Site& site, Drafts::Draft& draft) {
  const std::string name = site.target_name(draft.entry->name());
  if (const auto nameless = std::move(draft.nameless)) {
    site.await_lease();
    if (nameless->link(site.target(), name)) return;
    require(nameless->link(site.target(), name_draft(site, draft)), EEXIST);
  }
  put_in_place(site, site.target(), draft.name, name);
}

void copy_entry(Site& site, const msg::Entry& entry, Drafts& drafts) {
  if (can_keep(site, entry)) return make_links(site, entry, false);
  Drafts::Draft draft{&entry};
  draft.borrowed =
      entry.need() == msg::Entry::BORROWING && borrow(site, entry, name_draft(site, draft));
  if (site.options().dry_run) {
    if (!draft.borrowed) site.outcome().set_bytes(site.outcome().bytes() + entry.size());
    return count_published(site, draft);
  }
  const Result<void> written = attempt([&] {
    if (draft.borrowed) return;
    (S_ISREG(entry.type()) ? write_regular : write_special)(site, draft, drafts);
  });
  if (!written) discard(site, draft);
  written.or_throw();
  drafts.files.push_back(std::move(draft));
}

}  // namespace

void copy_entries(Site& site, Drafts& drafts) {
  site.source();
  if (site.task().whole()) drafts.directory = begin_whole_directory(site);
  if (!site.options().dry_run) drafts.volume = &site.volume();
  for (const msg::Entry& entry : site.task().entries()) {
    site.guard(entry.name(), [&] { copy_entry(site, entry, drafts); });
  }
}

void create_large_draft(Site& site) {
  const std::string& name = site.task().entries(0).name();
  const Fd source = site.open_source(name.c_str());
  const Status status = status_at_open(source);
  if (!S_ISREG(status.stx_mode)) fail_as_changed();
  msg::Draft& draft = *site.outcome().mutable_draft();
  draft.set_name(draft_name(site.target_name(name)));
  draft.set_source_version(version_of(status));
  draft.set_size(status.stx_size);
  draft.set_sparse(wants_holes(status, site.options()));
  const Fd file = create_file(site, draft.name(), S_IRUSR | S_IWUSR);
  draft.set_inode(cached_status(file).stx_ino);
  // ext4, under NFS too, lets writes overlap only inside what is allocated. Elsewhere allocating
  // may mean writing zeros.
  const auto size = static_cast<off_t>(status.stx_size);
  if (draft.sparse() || site.volume().kind() == Volume::Kind::other ||
      ::fallocate(file.get(), 0, 0, size) != 0) {
    check(::ftruncate(file.get(), size), "truncate");
  }
  for (const Range range :
       draft.sparse() ? find_data(source, {status.stx_size}) : std::vector{whole(status)}) {
    msg::Span& span = *site.outcome().add_data();
    span.set_begin(range.begin.bytes);
    span.set_end(range.end.bytes);
  }
}

Fd open_large_source(Site& site) {
  Fd source = site.open_source(site.task().entries(0).name().c_str());
  if (site.task().has_draft() &&
      version_of(status_at_open(source)) != site.task().draft().source_version()) {
    fail_as_changed();
  }
  return source;
}

Fd open_large_draft(Site& site, int flags) {
  const msg::Draft& draft = site.task().draft();
  Fd file = open_at(site.target(), draft.name().c_str(), flags | O_NOFOLLOW, "open its draft");
  if (cached_status(file).stx_ino != draft.inode()) fail(ESTALE, "its draft was replaced");
  return file;
}

void compare_span(Site& site) {
  const Range range{{site.task().span().begin()}, {site.task().span().end()}};
  const Fd source = open_large_source(site);
  if (!site.task().has_draft()) {
    const std::string name = site.target_name(site.task().entries(0).name());
    return site.outcome().set_differs(!has_same_contents(source, site.target(), name, range));
  }
  if (!same_contents(source, open_large_draft(site, O_RDONLY), range, true)) fail_verification();
}

void seal_large_draft(Site& site, Drafts& drafts) {
  const msg::Entry& entry = site.task().entries(0);
  const msg::Draft& draft = site.task().draft();
  fresh_status(site.target());
  // A worker that was lost may have got this far.
  if (const auto published = look_up(site.target().get(), site.target_name(entry.name()).c_str());
      published && published->stx_ino == draft.inode() &&
      !look_up(site.target().get(), draft.name().c_str())) {
    site.outcome().set_copied(1);
    return make_links(site, entry, false);
  }
  const Fd source = open_large_source(site);
  const Metadata wanted = site.context().rules.of_source({source, true}, fresh_status(source));
  if (version_of(wanted.status) != draft.source_version()) fail_as_changed();
  const Fd file = open_large_draft(site, O_WRONLY);
  site.await_lease();
  const Status status = fresh_status(file);
  if (status.stx_size != draft.size())
    check(::ftruncate(file.get(), static_cast<off_t>(draft.size())), "truncate");
  const bool is_finished = give_attributes(site, entry, wanted, {file, true}, status);
  check(::fsync(file.get()), "sync");
  if (is_finished) add_receipt(site, drafts, wanted.status, file);
  drafts.files.push_back({&entry, draft.name()});
}

void publish(Site& site, Drafts& drafts, const Result<void>& synced) {
  if (site.task().whole()) {
    synced.or_throw();
    if (!publish_whole_directory(site, drafts.directory)) return;
    for (const Drafts::Draft& draft : drafts.files) count_published(site, draft);
    return site.outcome().set_stage(msg::Outcome::MADE);
  }
  for (Drafts::Draft& draft : drafts.files) {
    const bool published = site.guard(draft.entry->name(), [&] {
      synced.or_throw();
      give_name(site, draft);
      count_published(site, draft);
    });
    if (!published || draft.borrowed) discard(site, draft);
  }
}

}  // namespace warren::copying

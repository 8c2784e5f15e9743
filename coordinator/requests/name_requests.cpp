#include "name_requests.h"

#include <unistd.h>

#include "warren/xattrs.h"

namespace warren {
namespace {

bool is_job_directory(const pb::Name& name) {
  return FileId{name.dir()} == FileId::root && name.name() == kWarrenDir;
}

// Filesystems below global are not told apart, so there only a file's own directory is sure to do.
bool stays_on_filesystem(const Inode& file, const Inode& dir, const pb::Name& name) {
  return file.attr.submounted() == dir.attr.submounted() &&
         (!dir.attr.submounted() || raw(file.name.dir) == name.dir());
}

}  // namespace

const Inode& NameRequests::directory_of(const pb::Name& name) const {
  const Inode& dir = job_.state.inode(FileId{name.dir()});
  const std::string& text = name.name();
  require(dir.is_directory(), ENOTDIR);
  // A path on global is built from names, and must never lead out of it.
  require(!text.empty() && text != "." && text != ".." &&
              text.find_first_of(std::string_view("/\0", 2)) == std::string::npos,
          EINVAL);
  job_.permissions.require_access(dir, X_OK);
  require(text.size() <= job_.global.capabilities().max_name, ENAMETOOLONG);
  return dir;
}

const Inode& NameRequests::directory_to_add_to(const pb::Name& name) const {
  const Inode& dir = directory_of(name);
  require(dir.attr.nlink() > 0, ENOENT);
  require(!is_job_directory(name), EPERM);
  job_.permissions.require_access(dir, W_OK);
  return dir;
}

// The kernel looks a name up just before it changes it, so what is known of it is fresh.
bool NameRequests::is_known(const CallPtr& call, const pb::Name& name) {
  require(!is_job_directory(name), ENOENT);
  if (!job_.reservations.is_unreserved(call, name)) return false;
  if (job_.state.entry(name) == nullptr && !job_.facts.has_examined(call, name)) return false;
  require(job_.state.file_at(name) != FileId{}, ENOENT);
  return true;
}

void NameRequests::lookup(const CallPtr& call, const pb::Name& name) {
  directory_of(name);
  require(!is_job_directory(name), ENOENT);
  if (!job_.reservations.is_unreserved(call, name) || !job_.facts.has_examined(call, name)) return;
  const FileId file = job_.state.file_at(name);
  if (file == FileId{}) return job_.sessions.refuse(call, {ENOENT});
  // After an open, mmap and sendfile rely on this size without asking again.
  if (!job_.recalls.has_all_writes(call, file)) return;
  pb::Reply reply = job_.describe(call, file);
  reply.set_lease(leases_.on_lookup(*call, FileId{name.dir()}, file).count());
  reply.set_attr_lease(job_.recalls.lease_attrs(file, call->node).count());
  job_.sessions.answer(call, std::move(reply));
}

// No lookup has come before it.
bool NameRequests::may_reserve(const CallPtr& call, const pb::Make& request) {
  const pb::Name& name = request.name();
  require(request.open().write(), EINVAL);
  if (!job_.reservations.may_reserve_in(FileId{name.dir()}) ||
      job_.state.reserved_at(name) != FileId{} || !job_.facts.has_examined(call, name)) {
    return false;
  }
  return job_.state.file_at(name) == FileId{};
}

void NameRequests::reserve(const CallPtr& call, pb::Made made) {
  const FileId file{made.file()};
  pb::Reply reply;
  reply.set_file(raw(file));
  *reply.mutable_attr() = made.attr();
  reply.mutable_attr()->set_ino(Inode::number_for(file));
  job_.ledger.record_with([&](pb::Event& event) {
    *event.mutable_reserved()->mutable_made() = std::move(made);
    *event.mutable_reserved()->mutable_handle() =
        handle_for(call->node, file, call->request.make().open());
  });
  job_.sessions.answer(call, std::move(reply));
}

void NameRequests::make(const CallPtr& call, const pb::Make& request) {
  directory_of(request.name());
  if (request.ahead() && !may_reserve(call, request)) return;
  if (!job_.reservations.is_unreserved(call, request.name())) return;
  // Another node may have made it since the kernel looked.
  if (const FileId existing = job_.state.file_at(request.name()); existing != FileId{}) {
    const Inode& inode = job_.state.inode(existing);
    require(request.has_open() && !request.exclusive(), EEXIST);
    require(inode.is_regular(), inode.is_directory() ? EISDIR : ESTALE);
    return files_.open(call, existing, request.open());
  }
  const Inode& dir = directory_to_add_to(request.name());
  const mode_t type = request.mode() & S_IFMT;
  require(type == S_IFREG || (!request.has_open() && type != 0), EINVAL);
  if (!job_.facts.has_xattrs(call, FileId{request.name().dir()})) return;

  pb::Event event;
  pb::Made& made = *event.mutable_made();
  pb::Attr& attr = *made.mutable_attr();
  if (type != S_IFREG && type != S_IFDIR) {
    attr.set_mode(type | S_IRUSR);
    attr.set_rdev(request.rdev());
    made.set_target(request.target());
    if (!job_.facts.can_store(call, made)) return;
  }
  attr.set_mode(inherit_acls(*dir.xattrs, request.mode(), request.umask(), *made.mutable_xattrs()));
  attr.set_submounted(dir.attr.submounted());
  attr.set_nlink(type == S_IFDIR ? 2 : 1);
  attr.set_size(type == S_IFDIR ? 4096 : request.target().size());
  job_.permissions.assign_owner(dir, call->request.caller(), attr);
  const FileId file{job_.state.next_id()};
  made.set_file(raw(file));
  *made.mutable_name() = request.name();
  job_.facts.on_made(FileId{request.name().dir()});
  if (request.ahead()) return reserve(call, std::move(made));
  job_.ledger.record(std::move(event));
  if (request.has_open()) return files_.finish_open(call, file, request.open(), true);
  job_.commits.commit(file);
  job_.sessions.answer(call, job_.describe(call, file));
}

// Other nodes may have cached its attributes or, for a directory, its name.
bool NameRequests::may_change(const CallPtr& call, FileId file) {
  return leases_.have_expired(call, file) && job_.recalls.has_told_others(call, file);
}

void NameRequests::link(const CallPtr& call, const pb::Link& request) {
  const FileId file{request.file()};
  const Inode& inode = job_.state.inode(file);
  directory_of(request.name());
  if (!job_.reservations.is_unreserved(call, request.name())) return;
  require(job_.state.file_at(request.name()) == FileId{}, EEXIST);
  require(stays_on_filesystem(inode, directory_to_add_to(request.name()), request.name()), EXDEV);
  require(!inode.is_directory() && job_.global.capabilities().hard_links, EPERM);
  require(inode.attr.nlink() > 0, ENOENT);
  constexpr uint32_t kMaxLinks = 65000;  // ext4's and Lustre's.
  require(inode.attr.nlink() < kMaxLinks, EMLINK);
  if (!job_.recalls.has_all_writes(call, file) || !may_change(call, file)) return;

  job_.commits.commit(file);
  job_.ledger.record_with([&](pb::Event& event) {
    event.mutable_linked()->set_file(raw(file));
    *event.mutable_linked()->mutable_name() = request.name();
  });
  job_.sessions.answer(call, job_.describe(call, file));
}

bool NameRequests::is_empty(const CallPtr& call, FileId dir) {
  if (!job_.reservations.has_none_in(call, dir)) return false;
  const Inode& inode = job_.state.inode(dir);
  // An entry at rest may be out of date, but then the listing finds that out.
  for (const auto& [name, entry] : *inode.entries) {
    require(entry.file == FileId{} ||
                (entry.pending_steps == 0 && job_.state.is_at_rest(job_.state.inode(entry.file)) &&
                 !(call->found_empty == dir && job_.state.inode(entry.file).touched)),
            ENOTEMPTY);
  }
  if (!inode.identity || call->found_empty == dir) return true;
  job_.facts.list(dir, [this, call, dir](const Result<pb::Listing>& listing) {
    // One that the user may not read is left to the publisher, which keeps it if need be.
    if (!listing && listing.error().errnum != EACCES)
      return job_.sessions.refuse(call, listing.error());
    if (listing && !listing->names().empty()) return job_.sessions.refuse(call, {ENOTEMPTY});
    call->found_empty = dir;
    job_.sessions.retry(call);
  });
  return false;
}

// Readies the log for the file to lose a name. Returns whether to hold the file.
bool NameRequests::drop_name(const CallPtr& call, FileId file) {
  if (job_.state.inode(file).attr.nlink() == 1) job_.commits.unlog(file);
  job_.commits.make_firm(file);
  return leases_.hold_for_opener(*call, file);
}

void NameRequests::remove(const CallPtr& call, const pb::Remove& request) {
  const Inode& dir = directory_of(request.name());
  if (!is_known(call, request.name())) return;
  const FileId file = job_.state.file_at(request.name());
  const Inode& inode = job_.state.inode(file);
  job_.permissions.require_removable(dir, inode);
  require(inode.is_directory() == request.directory(), request.directory() ? ENOTDIR : EISDIR);
  if ((inode.is_directory() && !is_empty(call, file)) || !may_change(call, file)) return;

  const bool hold = drop_name(call, file);
  if (inode.is_unborn()) job_.commits.note_silent_change(FileId{request.name().dir()});
  job_.ledger.record_with([&](pb::Event& event) {
    *event.mutable_removed()->mutable_name() = request.name();
    event.mutable_removed()->set_hold(hold);
  });
  job_.sessions.answer(call);
}

// The kernel checks all this too, but only against what its own node has done.
void NameRequests::vet_rename(const pb::Rename& request, FileId file, FileId replaced) const {
  const Inode& inode = job_.state.inode(file);
  const Inode& to_dir = directory_to_add_to(request.to());
  job_.permissions.require_removable(directory_of(request.from()), inode);
  require(stays_on_filesystem(inode, to_dir, request.to()), EXDEV);
  for (FileId at{request.to().dir()}; at != FileId{}; at = job_.state.inode(at).name.dir) {
    require(at != file, EINVAL);
  }
  if (inode.is_directory() && request.from().dir() != request.to().dir()) {
    job_.permissions.require_access(inode, W_OK);
  }
  if (replaced == FileId{}) return;
  const Inode& old = job_.state.inode(replaced);
  job_.permissions.require_removable(to_dir, old);
  require(old.is_directory() == inode.is_directory(), old.is_directory() ? EISDIR : ENOTDIR);
}

void NameRequests::rename(const CallPtr& call, const pb::Rename& request) {
  directory_of(request.from());
  directory_of(request.to());
  if (!is_known(call, request.from()) || !job_.reservations.is_unreserved(call, request.to()))
    return;
  const FileId file = job_.state.file_at(request.from());
  const FileId replaced = job_.state.file_at(request.to());
  require(replaced == FileId{} || !request.no_replace(), EEXIST);
  if (replaced == file) return job_.sessions.answer(call);
  vet_rename(request, file, replaced);
  if (replaced != FileId{}) {
    if (job_.state.inode(replaced).is_directory() && !is_empty(call, replaced)) return;
    if (!may_change(call, replaced)) return;
  }
  if (!job_.recalls.has_all_writes(call, file) || !may_change(call, file)) return;

  const bool hold = replaced != FileId{} && drop_name(call, replaced);
  // What was written under the old name must be there when the new one shows.
  const bool replaces_published = replaced != FileId{} && !job_.state.inode(replaced).is_unborn();
  if (replaces_published || !job_.state.inode(file).is_unborn()) job_.commits.commit(file);
  if (job_.state.inode(file).is_unborn())
    job_.commits.note_silent_change(FileId{request.from().dir()});
  job_.ledger.record_with([&](pb::Event& event) {
    *event.mutable_renamed()->mutable_from() = request.from();
    *event.mutable_renamed()->mutable_to() = request.to();
    event.mutable_renamed()->set_hold(hold);
  });
  job_.sessions.answer(call, job_.describe(call, file));
}

void NameRequests::list(const CallPtr& call, FileId dir) {
  const Inode& inode = job_.state.inode(dir);
  require(inode.is_directory(), ENOTDIR);
  if (!job_.reservations.knows_all_in(call, dir)) return;
  const Inode* parent = job_.state.find(inode.name.dir);
  const uint64_t own_ino = inode.attr.ino();
  const uint64_t parent_ino = parent != nullptr ? parent->attr.ino() : own_ino;
  job_.facts.list(dir, [=, this](Result<pb::Listing> listing) {
    if (!listing) return job_.sessions.refuse(call, listing.error());
    pb::Reply reply;
    *reply.mutable_listing() = std::move(*listing);
    reply.mutable_listing()->set_own_ino(own_ino);
    reply.mutable_listing()->set_parent_ino(parent_ino);
    job_.sessions.answer(call, std::move(reply));
  });
}

}  // namespace warren

#include "leases.h"

#include "warren/lookup.h"

namespace warren {
namespace {

constexpr size_t kMostDirectories = 4096;
constexpr size_t kMostAttrs = 128;

bool may_change_attrs(const pb::Request& request) {
  const pb::Open& open = request.open();
  return request.has_set_attr() || request.has_set_xattr() || request.has_link() ||
         request.has_remove() || request.has_rename() || request.has_make() || open.write() ||
         open.truncate();
}

}  // namespace

void Leases::lookup(pb::Request request, Link::Answer answer) {
  Lease* lease =
      warren::lookup(directories_, Name{request.lookup().dir(), request.lookup().name()});
  const Duration left = lease != nullptr ? lease->until - scheduler_.now() : 0s;
  if (left <= 0s) {
    answer = keeping_leases(request.lookup(), std::move(answer));
    files_.call(std::move(request), std::move(answer));
    return;
  }
  // The renewal goes with the request that this lookup is a step towards, and nobody waits for it.
  if (left < Duration(lease->reply.lease()) * 2 / 3 && !std::exchange(lease->renewing, true)) {
    Link::Answer renewed = keeping_leases(request.lookup(), [](const auto&) {});
    link_.mention(std::move(request), left, std::move(renewed));
  }
  answer(lease->reply);
}

// A lease counts from before it was asked for.
Link::Answer Leases::keeping_leases(const pb::Name& of, Link::Answer answer) {
  return [this, asked = scheduler_.now(), name = Name{of.dir(), of.name()},
          answer = std::move(answer)](Result<pb::Reply> reply) {
    if (reply && reply->lease() > 0 && directory_changes_ == 0) {
      if (directories_.size() == kMostDirectories) directories_.clear();
      directories_[name] = {*reply, asked + Duration(reply->lease())};
    }
    if (reply && reply->attr_lease() > 0 && changes_ == 0) {
      if (attrs_.size() >= kMostAttrs) attrs_.clear();
      attrs_[FileId{reply->file()}] = {*reply, asked + Duration(reply->attr_lease())};
    }
    answer(std::move(reply));
  };
}

bool Leases::holds(const Lease& lease) const {
  if (!lease.reply.created()) return scheduler_.now() < lease.until;
  const OpenFilePtr file = files_.find(FileId{lease.reply.file()});
  return file && file->alone && file->sharings == lease.sharings &&
         RequestId{lease.reply.id()} >= file->changed_before;
}

void Leases::get_attr(pb::Request request, Link::Answer answer) {
  const Lease* lease = warren::lookup(attrs_, FileId{request.get_attr()});
  if (lease != nullptr && holds(*lease)) return answer(lease->reply);
  files_.call(std::move(request), std::move(answer));
}

void Leases::on_opened(const pb::Reply& reply) {
  const FileId file{reply.file()};
  if (const OpenFilePtr open = files_.find(file); open && reply.created() && changes_ == 0) {
    attrs_[file] = {reply, {}, open->sharings};
  } else if (Lease* lease = warren::lookup(attrs_, file)) {
    // A create's lease is for that open only: the count of sharings starts anew after a close.
    if (lease->reply.created()) return void(attrs_.erase(file));
    *lease->reply.mutable_attr() = reply.attr();
  }
}

bool Leases::forget_directories(const pb::Request& request) {
  const auto forget = [&](const pb::Name& name) {
    directories_.erase(Name{name.dir(), name.name()});
  };
  if (request.has_rename()) {
    forget(request.rename().from());
    forget(request.rename().to());
    return true;
  }
  if (request.remove().directory()) {
    forget(request.remove().name());
    return true;
  }
  const pb::AttrChange& change = request.set_attr().change();
  if (!request.has_set_xattr() && !change.has_mode() && !change.has_uid() && !change.has_gid())
    return false;
  const uint64_t file =
      request.has_set_xattr() ? request.set_xattr().file() : request.set_attr().file();
  if (files_.find(FileId{file})) return false;  // Only regular files are open.
  absl::erase_if(directories_, [file, now = scheduler_.now()](const auto& entry) {
    const auto& [name, lease] = entry;
    return name.first == file || lease.reply.file() == file || lease.until <= now;
  });
  return true;
}

Task Leases::suspend_for(const pb::Request& request) {
  if (!may_change_attrs(request)) return [] {};
  attrs_.clear();
  const size_t of_directory = forget_directories(request) ? 1 : 0;
  ++changes_;
  directory_changes_ += of_directory;
  return [this, of_directory] {
    --changes_;
    directory_changes_ -= of_directory;
  };
}

}  // namespace warren

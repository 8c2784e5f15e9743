#include <sys/statvfs.h>

#include <climits>

#include "fuse_server.h"
#include "warren/xattrs.h"

namespace warren {
namespace {

auto reply_attr(FuseServer& server) {
  return [&server](fuse_req_t live, const pb::Reply& reply) {
    const fuse_entry_param entry = server.entry_of(reply);
    fuse_reply_attr(live, &entry.attr, entry.attr_timeout);
  };
}

// The kernel asks before each read from its cache, unless it may keep the attributes.
void on_getattr(fuse_req_t request, fuse_ino_t file, fuse_file_info* /*info*/) {
  FuseServer& server = FuseServer::of(request);
  pb::Request question;
  question.set_get_attr(file);
  const Link::Answer answer = server.call(request)->answer(reply_attr(server));
  server.node.ask(std::move(question), [&server, file, answer](const Result<pb::Reply>& reply) {
    if (!reply) return answer(reply);
    server.pages.make_current(server.node.files().find(FileId{file}), *reply,
                              [answer, reply] { answer(reply); });
  });
}

void on_setattr(fuse_req_t request, fuse_ino_t file, struct stat* attr, int which,
                fuse_file_info* info) {
  FuseServer& server = FuseServer::of(request);
  const auto sets = [&](int field) { return (which & field) != 0; };
  pb::Request question = server.request_for(request);
  pb::SetAttr& set = *question.mutable_set_attr();
  pb::AttrChange& change = *set.mutable_change();
  set.set_file(file);
  if (sets(FUSE_SET_ATTR_MODE)) change.set_mode(attr->st_mode);
  if (sets(FUSE_SET_ATTR_UID)) change.set_uid(attr->st_uid);
  if (sets(FUSE_SET_ATTR_GID)) change.set_gid(attr->st_gid);
  set.set_atime_now(sets(FUSE_SET_ATTR_ATIME_NOW));
  set.set_mtime_now(sets(FUSE_SET_ATTR_MTIME_NOW));
  if (sets(FUSE_SET_ATTR_ATIME) && !set.atime_now())
    change.set_atime(to_nanoseconds(attr->st_atim));
  if (sets(FUSE_SET_ATTR_MTIME) && !set.mtime_now())
    change.set_mtime(to_nanoseconds(attr->st_mtim));
  if (sets(FUSE_SET_ATTR_SIZE)) set.set_size(attr->st_size);
  if (Handle* handle = info != nullptr ? server.node.files().find(HandleId{info->fh}) : nullptr) {
    set.set_through_handle(true);
    handle->dirty = handle->dirty || set.has_size();
  }
  server.node.ask(std::move(question), server.call(request)->answer(reply_attr(server)));
}

void on_access(fuse_req_t request, fuse_ino_t file, int mask) {
  FuseServer& server = FuseServer::of(request);
  pb::Request question = server.request_for(request);
  question.mutable_access()->set_file(file);
  question.mutable_access()->set_mask(mask);
  server.node.ask(std::move(question), server.call(request)->answer());
}

void reply_value(fuse_req_t request, const std::string* value, size_t room) {
  if (value == nullptr || (room != 0 && value->size() > room)) {
    fuse_reply_err(request, value == nullptr ? ENODATA : ERANGE);
  } else if (room == 0) {
    fuse_reply_xattr(request, value->size());
  } else {
    fuse_reply_buf(request, value->data(), value->size());
  }
}

template <class Reply>
void ask_for_xattrs(fuse_req_t request, fuse_ino_t file, Reply reply) {
  FuseServer& server = FuseServer::of(request);
  pb::Request question = server.request_for(request);
  question.set_get_xattrs(file);
  server.node.ask(std::move(question), server.call(request)->answer(std::move(reply)));
}

void on_getxattr(fuse_req_t request, fuse_ino_t file, const char* name, size_t room) {
  if (std::string_view(name) == preload::kProbe && room == 0)
    return void(fuse_reply_xattr(request, 0));
  // The kernel asks before writes, to take the capabilities away. Global's kernel does that too.
  if (const OpenFilePtr open = FuseServer::of(request).node.files().find(FileId{file});
      open && open->writers > 0 && std::string_view(name) == "security.capability") {
    return reply_value(request, nullptr, room);
  }
  ask_for_xattrs(request, file,
                 [name = std::string(name), room](fuse_req_t live, const pb::Reply& reply) {
                   reply_value(live, find_xattr(reply.xattrs(), name), room);
                 });
}

void on_listxattr(fuse_req_t request, fuse_ino_t file, size_t room) {
  ask_for_xattrs(request, file, [room](fuse_req_t live, const pb::Reply& reply) {
    std::string names;
    for (const pb::Xattr& xattr : reply.xattrs().entries()) names += xattr.name() + '\0';
    reply_value(live, &names, room);
  });
}

void change_xattr(fuse_req_t request, fuse_ino_t file, const char* name, std::optional<Bytes> value,
                  int flags) {
  FuseServer& server = FuseServer::of(request);
  pb::Request question = server.request_for(request);
  pb::SetXattr& set = *question.mutable_set_xattr();
  set.set_file(file);
  set.set_flags(flags);
  set.mutable_change()->set_name(name);
  if (value) set.mutable_change()->set_value(value->data(), value->size());
  server.node.ask(std::move(question), server.call(request)->answer());
}

void reply_quota(fuse_req_t request, const pb::Reply& reply) {
  constexpr uint64_t kBlock = 512;
  const pb::Usage& usage = reply.usage();
  struct statvfs space {};
  space.f_bsize = space.f_frsize = kBlock;
  space.f_blocks = usage.quota() / kBlock;
  space.f_bfree = space.f_bavail = (usage.quota() - std::min(usage.quota(), usage.used())) / kBlock;
  space.f_namemax = NAME_MAX;
  fuse_reply_statfs(request, &space);
}

// Global is where the data has to fit, unless there is a quota.
void on_statfs(fuse_req_t request, fuse_ino_t /*file*/) {
  FuseServer& server = FuseServer::of(request);
  if (server.node.writer().allowance().is_enforced()) {
    pb::Request question;
    question.mutable_usage();
    return void(server.node.ask(std::move(question), server.call(request)->answer(reply_quota)));
  }
  const auto ask_global = [&server] {
    struct statvfs usage {};
    check(::fstatvfs(server.global.fd().get(), &usage), "statfs");
    return usage;
  };
  server.loop.in_background(
      ask_global, server.call(request)->answer([](fuse_req_t live, const struct statvfs& usage) {
        fuse_reply_statfs(live, &usage);
      }));
}

}  // namespace

void add_attribute_operations(fuse_lowlevel_ops& operations) {
  operations.getattr = on_getattr;
  operations.setattr = on_setattr;
  operations.access = on_access;
  operations.getxattr = on_getxattr;
  operations.listxattr = on_listxattr;
  operations.setxattr = [](fuse_req_t request, fuse_ino_t file, const char* name, const char* value,
                           size_t size, int flags) {
    change_xattr(request, file, name, Bytes(value, size), flags);
  };
  operations.removexattr = [](fuse_req_t request, fuse_ino_t file, const char* name) {
    change_xattr(request, file, name, std::nullopt, 0);
  };
  operations.statfs = on_statfs;
}

}  // namespace warren

#include <linux/fs.h>
#include <unistd.h>

#include "fuse_server.h"

namespace warren {
namespace {

using Name = FuseServer::Whereabouts::Name;

void reply_entry(FuseServer& server, fuse_req_t request, const Name& name, const pb::Reply& reply) {
  fuse_entry_param entry = server.entry_of(reply);
  if (S_ISDIR(reply.attr().mode())) {
    auto& known = server.directories[FileId{reply.file()}];
    if (std::exchange(known.name, name) != name) ++known.generation;
    ++known.lookups;
    entry.ino |= uint64_t{known.generation} << FuseSession::kGenerationShift;
  }
  fuse_reply_entry(request, &entry);
}

void ask_for_entry(fuse_req_t request, fuse_ino_t dir, const char* leaf, pb::Request question) {
  FuseServer& server = FuseServer::of(request);
  server.node.ask(std::move(question),
                  server.call(request)->answer([&server, name = server.directory_name(dir, leaf)](
                                                   fuse_req_t live, const pb::Reply& reply) {
                    reply_entry(server, live, name, reply);
                  }));
}

// A rename looks up both of its names, and succeeds without asking if they lead to one file. That
// is what it finds when another node makes the same rename in between. ESTALE makes the kernel
// begin the call again, and then miss the old name.
void on_lookup(fuse_req_t request, fuse_ino_t dir, const char* leaf) {
  constexpr size_t kMostThreads = 4096;
  FuseServer& server = FuseServer::of(request);
  pb::Request question = server.request_for(request);
  *question.mutable_lookup() = name_in(FileId{dir}, leaf);
  const pid_t thread = fuse_req_ctx(request)->pid;
  auto before = server.last_found.extract(thread);
  const auto reply = [&server, thread, name = server.directory_name(dir, leaf),
                      previous = before ? std::optional(std::move(before.mapped())) : std::nullopt](
                         fuse_req_t live, const pb::Reply& found) {
    const FileId file{found.file()};
    if (!S_ISDIR(found.attr().mode()) && found.attr().nlink() == 1) {
      if (previous && previous->first == file && previous->second != name)
        return void(fuse_reply_err(live, ESTALE));
      if (server.last_found.size() >= kMostThreads) server.last_found.clear();
      server.last_found[thread] = {file, name};
    }
    reply_entry(server, live, name, found);
  };
  server.node.ask(std::move(question), server.call(request)->answer(reply));
}

void make(fuse_req_t request, fuse_ino_t dir, const char* name, mode_t mode, dev_t device,
          const char* target) {
  pb::Request question = FuseServer::of(request).request_for(request);
  pb::Make& make = *question.mutable_make();
  *make.mutable_name() = name_in(FileId{dir}, name);
  make.set_mode(mode);
  make.set_umask(fuse_req_ctx(request)->umask);
  make.set_rdev(device);
  make.set_target(target);
  ask_for_entry(request, dir, name, std::move(question));
}

void on_link(fuse_req_t request, fuse_ino_t file, fuse_ino_t dir, const char* name) {
  pb::Request question = FuseServer::of(request).request_for(request);
  question.mutable_link()->set_file(file);
  *question.mutable_link()->mutable_name() = name_in(FileId{dir}, name);
  ask_for_entry(request, dir, name, std::move(question));
}

void remove(fuse_req_t request, fuse_ino_t dir, const char* name, bool directory) {
  FuseServer& server = FuseServer::of(request);
  pb::Request question = server.request_for(request);
  *question.mutable_remove()->mutable_name() = name_in(FileId{dir}, name);
  question.mutable_remove()->set_directory(directory);
  server.node.ask(std::move(question), server.call(request)->answer());
}

void on_rename(fuse_req_t request, fuse_ino_t dir, const char* name, fuse_ino_t new_dir,
               const char* new_name, unsigned flags) {
  // Neither NFS nor Lustre can exchange two names.
  if ((flags & ~unsigned{RENAME_NOREPLACE}) != 0) return void(fuse_reply_err(request, EINVAL));
  FuseServer& server = FuseServer::of(request);
  pb::Request question = server.request_for(request);
  *question.mutable_rename()->mutable_from() = name_in(FileId{dir}, name);
  *question.mutable_rename()->mutable_to() = name_in(FileId{new_dir}, new_name);
  question.mutable_rename()->set_no_replace(flags != 0);
  const auto reply = [&server, to = server.directory_name(new_dir, new_name)](
                         fuse_req_t live, const pb::Reply& moved) {
    if (S_ISDIR(moved.attr().mode())) server.directories[FileId{moved.file()}].name = to;
    fuse_reply_err(live, 0);
  };
  server.node.ask(std::move(question), server.call(request)->answer(reply));
}

void on_readlink(fuse_req_t request, fuse_ino_t file) {
  FuseServer& server = FuseServer::of(request);
  pb::Request question;
  question.set_read_link(file);
  server.node.ask(std::move(question),
                  server.call(request)->answer([](fuse_req_t live, const pb::Reply& reply) {
                    fuse_reply_readlink(live, reply.target().c_str());
                  }));
}

void on_opendir(fuse_req_t request, fuse_ino_t dir, fuse_file_info* info) {
  FuseServer& server = FuseServer::of(request);
  pb::Request question = server.request_for(request);
  question.mutable_access()->set_file(dir);
  question.mutable_access()->set_mask(R_OK);
  info->fh = ++server.last_listing;
  server.node.ask(std::move(question),
                  server.call(request)->answer([info = *info](fuse_req_t live, const pb::Reply&) {
                    fuse_reply_open(live, &info);
                  }));
}

// Entry N of the listing has the offset N + 2, after the two dots.
void reply_entries(fuse_req_t request, const pb::Listing& listing, size_t size, off_t offset) {
  std::string buffer(size, '\0');
  size_t used = 0;
  for (; offset < listing.names_size() + 2; ++offset) {
    const int index = static_cast<int>(offset) - 2;
    struct stat attr {};
    attr.st_ino = offset == 0   ? listing.own_ino()
                  : offset == 1 ? listing.parent_ino()
                                : listing.inos(index);
    attr.st_mode = index < 0 ? S_IFDIR : listing.modes(index);
    const char* name = offset == 0 ? "." : offset == 1 ? ".." : listing.names(index).c_str();
    const size_t length =
        fuse_add_direntry(request, &buffer[used], size - used, name, &attr, offset + 1);
    if (length > size - used) break;
    used += length;
  }
  fuse_reply_buf(request, buffer.data(), used);
}

void on_readdir(fuse_req_t request, fuse_ino_t dir, size_t size, off_t offset,
                fuse_file_info* info) {
  FuseServer& server = FuseServer::of(request);
  if (const auto known = server.listings.find(info->fh);
      known != server.listings.end() && offset > 0) {
    return reply_entries(request, *known->second, size, offset);
  }
  pb::Request question = server.request_for(request);
  question.set_list(dir);
  const auto reply = [&server, size, offset, handle = info->fh](fuse_req_t live,
                                                                pb::Reply& answer) {
    const auto& listing = server.listings[handle] =
        std::make_shared<pb::Listing>(std::move(*answer.mutable_listing()));
    reply_entries(live, *listing, size, std::max<off_t>(offset, 0));
  };
  server.node.ask(std::move(question), server.call(request)->answer(reply));
}

void on_releasedir(fuse_req_t request, fuse_ino_t /*dir*/, fuse_file_info* info) {
  FuseServer::of(request).listings.erase(info->fh);
  fuse_reply_err(request, 0);
}

}  // namespace

void add_name_operations(fuse_lowlevel_ops& operations) {
  operations.lookup = on_lookup;
  operations.mknod = [](fuse_req_t request, fuse_ino_t dir, const char* name, mode_t mode,
                        dev_t device) { make(request, dir, name, mode, device, ""); };
  operations.mkdir = [](fuse_req_t request, fuse_ino_t dir, const char* name, mode_t mode) {
    make(request, dir, name, S_IFDIR | mode, 0, "");
  };
  operations.symlink = [](fuse_req_t request, const char* target, fuse_ino_t dir,
                          const char* name) {
    make(request, dir, name, S_IFLNK | ACCESSPERMS, 0, target);
  };
  operations.link = on_link;
  operations.unlink = [](fuse_req_t request, fuse_ino_t dir, const char* name) {
    remove(request, dir, name, false);
  };
  operations.rmdir = [](fuse_req_t request, fuse_ino_t dir, const char* name) {
    remove(request, dir, name, true);
  };
  operations.rename = on_rename;
  operations.readlink = on_readlink;
  operations.opendir = on_opendir;
  operations.readdir = on_readdir;
  operations.releasedir = on_releasedir;
}

}  // namespace warren

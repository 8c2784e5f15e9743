// A FUSE server that throws away what is written to it: the floor for any filesystem whose writes
// cross /dev/fuse. It keeps only names and sizes, which lets a benchmark confirm that the writes
// arrived. FLUSH, FSYNC and GETXATTR are left out, so the kernel stops sending them.

#define FUSE_USE_VERSION 312

#include <err.h>
#include <fuse_lowlevel.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <string>

namespace {

constexpr double kCacheSeconds = 3600;

class Tree {
 public:
  Tree() { add_inode(S_IFDIR | 0755); }

  [[nodiscard]] struct stat attributes(fuse_ino_t number) const {
    const std::scoped_lock lock(mutex_);
    return inodes_[number - FUSE_ROOT_ID];
  }

  // Zero if there is no such name.
  [[nodiscard]] fuse_ino_t find(fuse_ino_t parent, const char* name) const {
    const std::scoped_lock lock(mutex_);
    const auto found = names_.find({parent, name});
    return found == names_.end() ? 0 : found->second;
  }

  fuse_ino_t add(fuse_ino_t parent, const char* name, mode_t mode) {
    const std::scoped_lock lock(mutex_);
    return names_[{parent, name}] = add_inode(mode);
  }

  void grow(fuse_ino_t number, off_t end) {
    const std::scoped_lock lock(mutex_);
    off_t& size = inodes_[number - FUSE_ROOT_ID].st_size;
    size = std::max(size, end);
  }

 private:
  fuse_ino_t add_inode(mode_t mode) {
    struct stat& added = inodes_.emplace_back();
    added.st_ino = inodes_.size();
    added.st_mode = mode;
    added.st_nlink = 1;
    added.st_uid = getuid();
    added.st_gid = getgid();
    return added.st_ino;
  }

  mutable std::mutex mutex_;
  std::deque<struct stat> inodes_;
  std::map<std::pair<fuse_ino_t, std::string>, fuse_ino_t> names_;
};

Tree& tree(fuse_req_t request) { return *static_cast<Tree*>(fuse_req_userdata(request)); }

fuse_entry_param entry_for(fuse_req_t request, fuse_ino_t number) {
  return {.ino = number,
          .attr = tree(request).attributes(number),
          .attr_timeout = kCacheSeconds,
          .entry_timeout = kCacheSeconds};
}

void on_lookup(fuse_req_t request, fuse_ino_t parent, const char* name) {
  const fuse_ino_t number = tree(request).find(parent, name);
  if (number == 0) {
    fuse_reply_err(request, ENOENT);
    return;
  }
  const auto entry = entry_for(request, number);
  fuse_reply_entry(request, &entry);
}

void on_getattr(fuse_req_t request, fuse_ino_t number, fuse_file_info* /*file*/) {
  const auto attributes = tree(request).attributes(number);
  fuse_reply_attr(request, &attributes, kCacheSeconds);
}

void on_mkdir(fuse_req_t request, fuse_ino_t parent, const char* name, mode_t mode) {
  const auto entry = entry_for(request, tree(request).add(parent, name, S_IFDIR | mode));
  fuse_reply_entry(request, &entry);
}

void on_open(fuse_req_t request, fuse_ino_t /*number*/, fuse_file_info* file) {
  file->direct_io = 1;
  fuse_reply_open(request, file);
}

void on_create(fuse_req_t request, fuse_ino_t parent, const char* name, mode_t mode,
               fuse_file_info* file) {
  const auto entry = entry_for(request, tree(request).add(parent, name, mode));
  file->direct_io = 1;
  fuse_reply_create(request, &entry, file);
}

void on_write(fuse_req_t request, fuse_ino_t number, const char* /*bytes*/, size_t size,
              off_t offset, fuse_file_info* /*file*/) {
  tree(request).grow(number, offset + static_cast<off_t>(size));
  fuse_reply_write(request, size);
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2 || argv[1][0] == '-') errx(2, "usage: bench-discard MOUNTPOINT");
  const fuse_lowlevel_ops operations = {.lookup = on_lookup,
                                        .getattr = on_getattr,
                                        .mkdir = on_mkdir,
                                        .open = on_open,
                                        .write = on_write,
                                        .create = on_create};
  Tree files;
  fuse_args arguments = FUSE_ARGS_INIT(1, argv);
  const std::unique_ptr<fuse_session, decltype(&fuse_session_destroy)> session(
      fuse_session_new(&arguments, &operations, sizeof operations, &files), fuse_session_destroy);
  fuse_opt_free_args(&arguments);
  if (!session || fuse_set_signal_handlers(session.get()) != 0 ||
      fuse_session_mount(session.get(), argv[1]) != 0) {
    errx(1, "cannot mount %s", argv[1]);
  }
  const std::unique_ptr<fuse_loop_config, decltype(&fuse_loop_cfg_destroy)> threads(
      fuse_loop_cfg_create(), fuse_loop_cfg_destroy);
  const int result = fuse_session_loop_mt(session.get(), threads.get());
  fuse_session_unmount(session.get());
  fuse_remove_signal_handlers(session.get());
  return result < 0 ? 1 : 0;
}

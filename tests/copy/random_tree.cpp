#include <sys/xattr.h>

#include <array>
#include <random>
#include <utility>

#include "copy_test.h"

namespace warren::testing {
namespace {

class TreeGrower {
 public:
  TreeGrower(const Path& root, uint64_t seed, TreeShape shape)
      : root_(root), random_(seed), shape_(shape) {}

  void grow() {
    survey();
    for (const Path& path : std::exchange(others_, {})) disturb(path);
    if (directories_.size() > 1) replace_directory();
    survey();
    for (int i = 0; i < shape_.entries; ++i) add(pick(directories_) / odd_name());
    for (const Path& directory : directories_) {
      if (below(3) == 0) decorate(directory);
    }
  }

 private:
  uint64_t below(uint64_t limit) { return random_() % limit; }
  off_t size_below(off_t limit) { return static_cast<off_t>(below(limit)); }
  Path pick(const std::vector<Path>& paths) { return paths[below(paths.size())]; }

  void survey() {
    directories_ = {root_};
    others_.clear();
    for (const auto& entry : fs::recursive_directory_iterator(root_)) {
      (S_ISDIR(status_of(entry).st_mode) ? directories_ : others_).push_back(entry);
    }
    std::ranges::sort(directories_);
    std::ranges::sort(others_);
  }

  std::string odd_name() {
    constexpr std::array kStems{"plain",       " space ", "new\nline", "-rf",         "\xff\xfe",
                                "caf\xc3\xa9", "[a,b]*?", "\033[31m",  "back\\slash", "..."};
    std::string name = kStems.at(below(kStems.size())) + std::to_string(below(1'000'000'000));
    if (below(25) == 0) name.resize(255, 'x');
    return name;
  }

  void write(const Path& path) {
    const File file = File::create(path);
    const uint64_t kind = below(40);
    if (kind == 0) return file.write(pattern(random_(), 4 * kMiB + size_below(3 * kMiB)));
    if (kind > 4)
      return file.write(pattern(random_(), size_below(kind % 2 == 0 ? 100 : 40 * kKiB)));
    const off_t size = 1 + size_below(kind == 1 ? 12 * kMiB : kMiB);
    for (uint64_t i = below(4); i > 0; --i)
      file.write_at(size_below(size), pattern(random_(), 5000));
    if (below(2) == 0) file.truncate(size);
  }

  void decorate(const Path& path) {
    const mode_t mode = status_of(path).st_mode;
    if (geteuid() == 0 && below(2) == 0)
      checked(lchown(path.c_str(), below(4) * 1000, below(4) * 1000), "chown");
    if (!S_ISLNK(mode))
      checked(chmod(path.c_str(), below(010000) | (S_ISDIR(mode) ? 0700 : 0600)), "chmod");
    if (S_ISREG(mode) || S_ISDIR(mode)) {
      const std::string name = "user.key" + std::to_string(below(3));
      const std::string value = pattern(random_(), size_below(700));
      if (shape_.xattrs && below(2) == 0)
        checked(setxattr(path.c_str(), name.c_str(), value.data(), value.size(), 0), "setxattr");
      if (below(2) == 0) removexattr(path.c_str(), "user.key0");
      const std::string acl = "u::rwx,u:" + std::to_string(below(9) + 1) + ":r,g::r,m::rw,o::-";
      if (shape_.acls && below(4) == 0) set_acl(path, acl);
      if (shape_.acls && S_ISDIR(mode) && below(2) == 0) set_default_acl(path, acl);
    }
    if (below(2) == 0) set_mtime(path, {size_below(2'000'000'000), size_below(1'000'000'000)});
  }

  void add(Path path) {
    constexpr size_t kLongestPath = 2500;  // rsync, which judges the copies, stops at PATH_MAX.
    if (path.native().size() > kLongestPath) return;
    const uint64_t kind = below(40);
    if (kind < 6) {
      for (int depth = kind == 0 ? 40 : 0; depth > 0; --depth) path /= "d";
      fs::create_directories(path);
      return directories_.push_back(path);
    }
    if (kind < 11 && !others_.empty()) return fs::create_hard_link(pick(others_), path);
    if (kind < 15) {
      fs::create_symlink(below(2) == 0 ? Path("..") : Path("/") / odd_name(), path);
    } else if (kind == 15) {
      checked(mkfifo(path.c_str(), 0644), "mkfifo");
    } else {
      write(path);
    }
    if (below(2) == 0) decorate(path);
    others_.push_back(path);
  }

  void disturb(const Path& path) {
    const uint64_t kind = below(10);
    if (kind == 0) decorate(path);
    if (kind == 1 && S_ISREG(status_of(path).st_mode)) append_file(path, "more");
    if (kind == 2 || kind == 3) fs::remove(path);
    if (kind == 3) add(path);
    if (kind == 4) fs::rename(path, path.parent_path() / odd_name());
  }

  void replace_directory() {
    const Path victim = directories_[1 + below(directories_.size() - 1)];
    fs::remove_all(victim);
    write(victim);
  }

  Path root_;
  std::mt19937_64 random_;
  TreeShape shape_;
  std::vector<Path> directories_;
  std::vector<Path> others_;
};

}  // namespace

void grow_random_tree(const Path& root, uint64_t seed, TreeShape shape) {
  TreeGrower(root, seed, shape).grow();
}

}  // namespace warren::testing

#include "warren/global.h"

#include <dirent.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <climits>

#include "attributes.h"
#include "publisher.h"
#include "warren/protocol.h"

namespace warren {
namespace {

// lseek refuses an offset that no file on this filesystem can have.
Offset largest_offset(const Fd& file) {
  uint64_t fits = 0;
  for (uint64_t bit = uint64_t{1} << 62U; bit != 0; bit >>= 1U) {
    if (::lseek(file.get(), static_cast<off_t>(fits | bit), SEEK_SET) >= 0) fits |= bit;
  }
  return {fits};
}

std::string scratch_path(const JobPaths& paths) {
  return join_path(paths.files(), "trial-" + std::to_string(random_number()));
}

Capabilities find_capabilities(const GlobalDir& dir, const JobPaths& paths) {
  Capabilities found{.local = dir.is_local(), .caches_attributes = dir.is_nfs()};
  const std::string path = scratch_path(paths);
  const Path location = dir.locate(path).path;
  {
    const Fd file = dir.open(path, O_RDWR | O_CREAT | O_EXCL);
    const pb::Attr attr = status_of(file).attr;
    found.uid = attr.uid();
    found.gid = attr.gid();
    found.holes = ::fallocate(file.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, 1) == 0;
    found.privileged = attr.uid() == 0 && ::fchown(file.get(), 1, 1) == 0;
    found.max_file_size = largest_offset(file);
    found.max_name = std::clamp<long>(::fpathconf(file.get(), _PC_NAME_MAX), 14, NAME_MAX);
  }
  const Path second = location.native() + "-link";
  found.hard_links = ::link(location.c_str(), second.c_str()) == 0;
  ::unlink(second.c_str());
  ::unlink(location.c_str());
  found.groups.resize(check(::getgroups(0, nullptr), "getgroups"));
  check(::getgroups(static_cast<int>(found.groups.size()), found.groups.data()), "getgroups");
  if (found.uid != ::geteuid()) found.groups.clear();
  return found;
}

class RealGlobal final : public Global {
 public:
  RealGlobal(const GlobalDir& dir, const JobPaths& paths)
      : dir_(dir),
        paths_(paths),
        device_(status_of(dir.fd()).device),
        capabilities_(find_capabilities(dir, paths)),
        publisher_(dir, paths, capabilities_.max_name) {}

  const JobPaths& paths() const override { return paths_; }
  const Capabilities& capabilities() const override { return capabilities_; }

  std::optional<Finding> examine(const std::string& path) override {
    const auto status = dir_.status(path);
    if (!status) return std::nullopt;
    Finding finding{*status, R_OK | W_OK | X_OK, {}};
    finding.status.attr.set_submounted(status->device != device_);
    if (S_ISLNK(status->attr.mode())) {
      std::error_code gone;
      finding.target = std::filesystem::read_symlink(dir_.locate(path).path, gone);
      if (gone) return std::nullopt;
    } else if (!capabilities_.privileged && status->attr.uid() != capabilities_.uid) {
      // Only global knows what its ACLs and the user's groups come to.
      const auto location = dir_.locate(path);
      for (const unsigned right : {R_OK, W_OK, X_OK}) {
        if (::eaccess(location.c_str(), static_cast<int>(right)) != 0) finding.access &= ~right;
      }
    }
    return finding;
  }

  void refresh(const std::string& path) override {
    const auto cached = dir_.status(path);
    const auto fresh = dir_.status(path, true);
    // The name may now belong to another file, if this one has been moved away.
    if (!cached || !fresh || cached->attr.ctime() != fresh->attr.ctime())
      dir_.refresh_parents(path);
  }

  bool is_at_hand(const std::string& path) override {
    if (!dir_.is_local() || path.empty()) return dir_.is_local();
    // Something slow may be mounted on the way.
    open_how how{.flags = O_PATH | O_NOFOLLOW | O_CLOEXEC, .resolve = RESOLVE_NO_XDEV};
    const Fd file(
        static_cast<int>(::syscall(SYS_openat2, dir_.fd().get(), path.c_str(), &how, sizeof how)));
    return file || errno == ENOENT;
  }

  pb::Xattrs xattrs(const Target& file) override {
    pb::Xattrs xattrs = dir_.xattrs(file.path);
    const auto found = dir_.status(file.path);
    require(found && (!file.identity || S_ISDIR(found->attr.mode()) ||
                      same_file(found->identity, *file.identity)),
            ESTALE);
    return xattrs;
  }

  pb::Listing list(const std::string& path) override {
    pb::Listing listing;
    const std::unique_ptr<DIR, int (*)(DIR*)> dir(::opendir(dir_.locate(path).c_str()), ::closedir);
    if (!dir && errno == ENOENT) return listing;
    if (!dir) check(-1, "opendir");
    // NOLINTNEXTLINE(concurrency-mt-unsafe): the stream is this thread's own.
    for (const dirent* entry = nullptr; errno = 0, (entry = ::readdir(dir.get())) != nullptr;) {
      const std::string_view name = entry->d_name;
      if (name == "." || name == "..") continue;
      listing.add_names(name.data(), name.size());
      listing.add_inos(entry->d_ino);
      listing.add_modes(DTTOIF(entry->d_type));
    }
    if (errno != 0) check(-1, "readdir");
    return listing;
  }

  void try_out(const pb::Made& sample) override {
    const Path path = dir_.locate(scratch_path(paths_)).path;
    make_file(path, sample.attr(), sample.target());
    const auto result = attempt([&] {
      if (!sample.xattrs().entries().empty())
        match_attributes(path, sample.attr(), sample.attr(), sample.xattrs());
    });
    ::remove(path.c_str());
    result.or_throw();
  }

  BatchResult publish(const Batch& batch) override { return publisher_.publish(batch); }

 private:
  const GlobalDir& dir_;
  const JobPaths& paths_;
  dev_t device_;
  Capabilities capabilities_;
  Publisher publisher_;
};

}  // namespace

std::unique_ptr<Global> open_global(const GlobalDir& dir, const JobPaths& paths) {
  return std::make_unique<RealGlobal>(dir, paths);
}

}  // namespace warren

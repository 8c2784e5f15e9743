#include "warren/mounts.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <linux/magic.h>
#include <mntent.h>
#include <spawn.h>
#include <sys/mount.h>
#include <sys/statfs.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <memory>

#include "warren/text.h"

namespace warren {

Path resolve_mountpoint(const Path& path) {
  // O_PATH walks to the mount's root, but sends no request to it.
  const Fd opened(::open(path.c_str(), O_PATH | O_CLOEXEC));
  return opened ? std::filesystem::read_symlink(opened.path())
                : std::filesystem::absolute(path).lexically_normal();
}

std::vector<Mount> list_mounts() {
  const std::unique_ptr<FILE, int (*)(FILE*)> table(::setmntent("/proc/self/mounts", "re"),
                                                    ::endmntent);
  if (!table) check(-1, "cannot read /proc/self/mounts");
  std::vector<Mount> found;
  mntent entry{};
  std::array<char, 65536> strings{};
  while (::getmntent_r(table.get(), &entry, strings.data(), strings.size()) != nullptr) {
    std::erase_if(found, [&](const Mount& below) { return below.point.native() == entry.mnt_dir; });
    if (std::string_view(entry.mnt_type) != "fuse.warren") continue;
    const char* owner = ::hasmntopt(&entry, "user_id");
    found.push_back(
        {entry.mnt_dir, entry.mnt_fsname,
         owner != nullptr ? static_cast<uid_t>(std::stoul(std::strchr(owner, '=') + 1)) : 0});
  }
  return found;
}

std::optional<Mount> find_mount(const Path& point) {
  for (Mount& mount : list_mounts()) {
    if (mount.point == point) return std::move(mount);
  }
  return std::nullopt;
}

void detach_mount(const Path& point, bool even_if_busy) {
  const std::string context = "cannot unmount " + quote(point.native());
  if (::umount2(point.c_str(), UMOUNT_NOFOLLOW | (even_if_busy ? MNT_DETACH : 0)) == 0) return;
  if (errno == EPERM) {
    const std::array<const char*, 5> arguments{"fusermount3", even_if_busy ? "-uzq" : "-uq", "--",
                                               point.c_str()};
    pid_t child = 0;
    errno = ::posix_spawnp(&child, arguments[0], nullptr, nullptr,
                           const_cast<char**>(arguments.data()), environ);
    if (errno != 0) check(-1, context + ": fusermount3");
    int status = 0;
    ::waitpid(child, &status, 0);
    if (status == 0) return;
    errno = EBUSY;
  }
  if (errno == EBUSY) {
    fail(EBUSY,
         context + ": it is in use; end the programs that have files or their directory in it");
  }
  check(-1, context);
}

void clear_stale_mount(const Path& path) {
  const Path point = resolve_mountpoint(path);
  while (find_mount(point)) {
    struct statfs usage {};
    if (::statfs(point.c_str(), &usage) == 0 || (errno != ENOTCONN && errno != ECONNABORTED)) {
      fail(EBUSY,
           fmt::format("warren is already mounted on {}; unmount it, or choose another place",
                       quote(point.native())));
    }
    detach_mount(point, true);
  }
}

bool is_remote(const Path& path) {
  constexpr uint32_t kLustre = 0x0BD00BD0;
  constexpr uint32_t kGpfs = 0x47504653;
  constexpr uint32_t kBeeGfs = 0x19830326;
  constexpr uint32_t kPanFs = 0xAAD7AAEA;
  constexpr auto kRemote = std::to_array<uint32_t>(
      {NFS_SUPER_MAGIC, CEPH_SUPER_MAGIC, CIFS_SUPER_MAGIC, SMB2_SUPER_MAGIC, FUSE_SUPER_MAGIC,
       kLustre, kGpfs, kBeeGfs, kPanFs});
  struct statfs filesystem {};
  return ::statfs(path.c_str(), &filesystem) == 0 &&
         std::count(kRemote.begin(), kRemote.end(), static_cast<uint32_t>(filesystem.f_type)) > 0;
}

}  // namespace warren

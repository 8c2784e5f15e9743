#include "volumes.h"

#include <linux/magic.h>
#include <sys/statfs.h>
#include <unistd.h>

#include "warren/checksum.h"

namespace warren::copying {

Volume::Kind kind_of_volume(const Fd& file) {
  struct statfs filesystem {};
  check(::fstatfs(file.get(), &filesystem), "statfs");
  switch (static_cast<uint32_t>(filesystem.f_type)) {
    case EXT4_SUPER_MAGIC:
    case XFS_SUPER_MAGIC:
    case BTRFS_SUPER_MAGIC:
    case F2FS_SUPER_MAGIC:
    case TMPFS_MAGIC:
    case OVERLAYFS_SUPER_MAGIC:
      return Volume::Kind::local;
    case NFS_SUPER_MAGIC:
      return Volume::Kind::nfs;
    default:
      return Volume::Kind::other;
  }
}

Volume::Volume(const Fd& directory) : kind_(kind_of_volume(directory)) {
  if (kind_ != Kind::local) return;
  handle_ = Fd(::openat(directory.get(), ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!handle_) kind_ = Kind::other;  // A drop box.
}

void Volume::sync() {
  if (kind_ != Kind::local) return;
  const std::lock_guard lock(mutex_);
  if (health_) health_ = attempt([this] { check(::syncfs(handle_.get()), "sync"); });
  health_.or_throw();
}

void Volume::sync_file(const Fd& file) const {
  if (kind_ != Kind::local) check(::fsync(file.get()), "sync");
}

void Volume::sync_directory(const Fd& directory) const {
  if (kind_ != Kind::other) return;
  const Fd opened(::openat(directory.get(), ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (opened && ::fsync(opened.get()) != 0 && errno != EINVAL) check(-1, "sync");
}

bool Volume::same_time(const Status& source, const Status& target) const {
  if (source.stx_mtime.tv_sec != target.stx_mtime.tv_sec) return false;
  // Servers keep tenths of a microsecond (SMB), microseconds, milliseconds or seconds (Lustre).
  // They set the ctime themselves, so it tells a coarse server from a time that is round.
  const auto is_cut_to = [&](uint32_t unit) {
    return target.stx_mtime.tv_nsec == source.stx_mtime.tv_nsec / unit * unit &&
           target.stx_ctime.tv_nsec % unit == 0;
  };
  return is_cut_to(1) ||
         (kind_ != Kind::local &&
          std::ranges::any_of(std::array{100, 1000, 1'000'000, 1'000'000'000}, is_cut_to));
}

Volumes::Volumes(const Path& first_source) {
  if (const auto status = look_up(AT_FDCWD, first_source.c_str(), true)) {
    identities_[device_of(*status)] = 0;
  }
}

Volume& Volumes::target(const Fd& directory, const Status& status) {
  const std::lock_guard lock(mutex_);
  return targets_.try_emplace(device_of(status), directory).first->second;
}

void Volumes::sync_all() {
  const std::lock_guard lock(mutex_);
  for (auto& [device, volume] : targets_) volume.sync();
}

uint64_t Volumes::identify(const Fd& directory, const char* name, const Status& status) {
  const std::lock_guard lock(mutex_);
  const auto [known, is_new] = identities_.try_emplace(device_of(status));
  if (is_new) {
    std::error_code too_deep;
    // The name may be a symlink, which matters only if it was followed to another filesystem.
    const bool elsewhere = device_of(cached_status(directory)) != device_of(status);
    Path top = std::filesystem::canonical(directory.path() / (elsewhere ? name : "."), too_deep);
    for (struct stat above{}; top.has_relative_path() &&
                              ::stat(top.parent_path().c_str(), &above) == 0 &&
                              above.st_dev == device_of(status);) {
      top = top.parent_path();
    }
    known->second = too_deep ? random_number() : checksum(top.native());
  }
  return digest({known->second, version_of(status)});
}

}  // namespace warren::copying

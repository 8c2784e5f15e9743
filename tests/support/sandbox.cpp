#include "support/sandbox.h"

#include <mntent.h>
#include <spawn.h>
#include <sys/mount.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <iostream>
#include <iterator>
#include <memory>
#include <sstream>

#include "support/process.h"

namespace warren::testing {
namespace {

constexpr const char* kGuestExport = "/mnt/export";

// Open to all, so that only warren's own permissions keep another user out.
Path make_unique_directory(const Path& prefix) {
  std::string path = prefix.string() + "XXXXXX";
  checked(mkdtemp(path.data()) == nullptr ? -1 : 0, "create " + path);
  checked(chmod(path.c_str(), 0755), "chmod " + path);
  return fs::canonical(path);
}

}  // namespace

const Path& scratch_root() {
  static const Path root = make_unique_directory(fs::temp_directory_path() / "warren-test-");
  return root;
}

const std::vector<Path>& nfs_clients() {
  static const std::vector<Path> clients = [] {
    const char* mounts = std::getenv("NFS_MOUNTS");
    std::istringstream words(mounts == nullptr ? "" : mounts);
    return std::vector<Path>(std::istream_iterator<std::string>(words), {});
  }();
  return clients;
}

std::vector<Path> mounts_under(const Path& directory) {
  const std::unique_ptr<FILE, int (*)(FILE*)> table(setmntent("/proc/self/mounts", "re"),
                                                    endmntent);
  std::vector<Path> mounts;
  while (const mntent* entry = getmntent(table.get())) {
    const std::string mount = entry->mnt_dir;
    if ((mount + "/").starts_with(directory.string() + "/")) mounts.emplace(mounts.begin(), mount);
  }
  return mounts;
}

void detach(const Path& mount) {
  if (umount2(mount.c_str(), MNT_DETACH) == 0) return;
  Arguments arguments = {"fusermount3", "-uz", mount};
  const std::array<char*, 4> argv = {arguments[0].data(), arguments[1].data(), arguments[2].data()};
  if (pid_t pid = 0; posix_spawnp(&pid, argv[0], nullptr, nullptr, argv.data(), environ) == 0) {
    waitpid(pid, nullptr, 0);
  }
}

void sweep(const Path& directory) {
  kill_descendants();
  for (const auto& mount : mounts_under(directory)) detach(mount);
  std::error_code error;
  fs::remove_all(directory, error);
  if (error) std::cerr << "cannot remove " << directory << ": " << error.message() << '\n';
}

Sandbox::Sandbox()
    : root_(make_unique_directory(scratch_root() / "")),
      global_(nfs_clients().empty() ? make_directory("global")
                                    : make_unique_directory(Path(kGuestExport) / "global-")) {}

Sandbox::~Sandbox() { sweep(root_); }

Path Sandbox::make_directory(const Path& name) const {
  fs::create_directories(root_ / name);
  return root_ / name;
}

Path Sandbox::global_on(int host) const {
  return nfs_clients().empty() ? global_ : nfs_clients().at(host) / global_.filename();
}

}  // namespace warren::testing

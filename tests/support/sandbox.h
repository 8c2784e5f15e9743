// The directories a test works in, and the clean-up of all that it leaves.
#pragma once

#include <vector>

#include "support/files.h"

namespace warren::testing {

// One directory per test program, under TMPDIR, holding every sandbox.
const Path& scratch_root();

// The mounts of the separate NFS clients inside tests/tools/nfs-guest; empty elsewhere.
const std::vector<Path>& nfs_clients();

std::vector<Path> mounts_under(const Path& directory);
void detach(const Path& mount);

// Kills every descendant, detaches the mounts under `directory` and removes it.
void sweep(const Path& directory);

// Only one may exist at a time, since its destructor kills every descendant of the test.
class Sandbox {
 public:
  Sandbox();
  Sandbox(const Sandbox&) = delete;
  Sandbox& operator=(const Sandbox&) = delete;
  ~Sandbox();

  // A local directory for stages, mount points and whatever else the test needs.
  [[nodiscard]] const Path& root() const { return root_; }
  [[nodiscard]] Path make_directory(const Path& name) const;

  // Global as it really is. In the guest that is the NFS server's own view, past every cache.
  [[nodiscard]] const Path& global() const { return global_; }
  // Global as one host sees it. In the guest each host has an NFS client to itself.
  [[nodiscard]] Path global_on(int host) const;

 private:
  Path root_;
  Path global_;
};

}  // namespace warren::testing

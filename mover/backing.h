#pragma once

#include <functional>

#include "warren/global_dir.h"
#include "warren/mover.h"
#include "wire.pb.h"

namespace warren {

// Opens the backing file, creating it if it has no identity yet. Throws ESTALE if the path leads
// to no file or another one, even after this host's NFS client has looked afresh. Blocks.
Fd open_backing(const GlobalDir& dir, const pb::Backing& backing, int flags);

// Runs `action`, which failed or would fail with EACCES, while the owner may read and write the
// file. A descriptor that was opened before a chmod still works, and so must its drain.
void with_owner_access(const Path& path, const std::function<void()>& action);

// Visits the longest ranges that the write fills, with their bytes.
void for_each_run(const GlobalFiles::Write& write,
                  absl::FunctionRef<void(Range, std::span<const Bytes>)> visitor);
Size data_size(const GlobalFiles::Write& write);
// It neither truncates nor punches a hole.
bool only_adds_data(const GlobalFiles::Write& write);

}  // namespace warren

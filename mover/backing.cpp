#include "backing.h"

#include <fcntl.h>

#include "warren/protocol.h"

namespace warren {
namespace {

Fd try_open(const GlobalDir& dir, const pb::Backing& backing, int flags) {
  if (!backing.has_identity()) return dir.open(backing.path(), flags | O_CREAT, backing.mode());
  const auto open = [&] {
    // Looking first keeps a FIFO that an outsider put there from blocking the open.
    const auto found = dir.status(backing.path());
    require(found && same_file(found->identity, backing.identity()), ESTALE);
    Fd file = dir.open(backing.path(), flags);
    require(same_file(status_of(file).identity, backing.identity()), ESTALE);
    return file;
  };
  auto file = attempt(open);
  if (!file && file.error().errnum == EACCES) {
    with_owner_access(dir.locate(backing.path()).path, [&] { file = open(); });
  }
  return std::move(file).or_throw();
}

bool is_miss(int errnum) { return errnum == ESTALE || errnum == ENOENT || errnum == ENOTDIR; }

}  // namespace

void with_owner_access(const Path& path, const std::function<void()>& action) {
  constexpr mode_t kAccess = S_IRUSR | S_IWUSR;
  struct stat before {};
  const bool lifted = ::lstat(path.c_str(), &before) == 0 &&
                      (before.st_mode & kAccess) != kAccess &&
                      ::chmod(path.c_str(), (before.st_mode & ALLPERMS) | kAccess) == 0;
  const Result<void> result = attempt(action);
  if (lifted) ::chmod(path.c_str(), before.st_mode & ALLPERMS);
  result.or_throw();
}

Fd open_backing(const GlobalDir& dir, const pb::Backing& backing, int flags) {
  auto file = attempt([&] { return try_open(dir, backing, flags); });
  if (!file && is_miss(file.error().errnum) && dir.is_nfs()) {
    dir.refresh_parents(backing.path());
    file = attempt([&] { return try_open(dir, backing, flags); });
  }
  if (!file && is_miss(file.error().errnum))
    fail(ESTALE, "its file on global was removed or replaced");
  return std::move(file).or_throw();
}

Size data_size(const GlobalFiles::Write& write) {
  Size total;
  for (const Bytes part : write.data.parts) total += size_of(part);
  return total;
}

bool only_adds_data(const GlobalFiles::Write& write) {
  return !write.truncate && std::ranges::none_of(write.extents, &Extent::is_hole);
}

void for_each_run(const GlobalFiles::Write& write,
                  absl::FunctionRef<void(Range, std::span<const Bytes>)> visitor) {
  const std::vector<Extent>& extents = write.extents;
  for (size_t first = 0, next = 1; first < extents.size(); first = next++) {
    if (extents[first].is_hole()) continue;
    Range run = extents[first].range;
    for (;
         next < extents.size() && !extents[next].is_hole() && extents[next].range.begin == run.end;
         ++next) {
      run.end = extents[next].range.end;
    }
    visitor(run, std::span(write.data.parts).subspan(first, next - first));
  }
}

}  // namespace warren

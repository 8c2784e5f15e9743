#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include "remains.h"
#include "warren/text.h"

namespace warren {
namespace {

// The publisher may have put it in place just before it died.
Fd open_base(const GlobalDir& global, const pb::Backing& backing, const std::string& final_path) {
  for (const std::string& path : {backing.path(), final_path}) {
    const auto found = global.status(path);
    if (found && same_file(found->identity, backing.identity())) return global.open(path, O_RDONLY);
  }
  return {};
}

void zero(const Fd& copy, Range range, const std::string& context) {
  if (::fallocate(copy.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                  static_cast<off_t>(range.begin.bytes),
                  static_cast<off_t>(range.length().bytes)) == 0) {
    return;
  }
  const std::string zeros(kChunkSize.bytes, '\0');
  for (Offset at = range.begin; at < range.end; at = at + kChunkSize) {
    write_at(copy, at, Bytes(zeros).first(std::min(kChunkSize, range.end - at).bytes), context);
  }
}

// Returns whether all of it was there.
bool copy_extent(Remains& remains, const Extent& extent, const Fd& copy,
                 const std::string& context) {
  const std::vector<Extent> gaps =
      extent.is_hole() ? std::vector{extent} : remains.missing_finder()(extent);
  Offset at = extent.range.begin;
  const auto copy_until = [&](Offset end) {
    if (at < end)
      write_at(copy, at, remains.archive(extent.node)->read(extent.clip({at, end})), context);
  };
  for (const Extent& gap : gaps) {
    copy_until(gap.range.begin);
    zero(copy, gap.range, context);
    at = gap.range.end;
  }
  copy_until(extent.range.end);
  return extent.is_hole() || gaps.empty();
}

bool copy_contents(Remains& remains, const GlobalDir& global, const JobRemains::File& file,
                   const Fd& copy, const std::string& context) {
  bool whole = true;
  pb::Layout layout = remains.journal().layout(file.id, {});
  if (layout.has_backing()) {
    const Fd base = open_base(global, layout.backing(), file.path);
    if (base)
      copy_data(base, copy, Offset{std::min(layout.backed_until(), layout.size())}, context);
    whole = static_cast<bool>(base);
  }
  for (;; layout = remains.journal().layout(file.id, Offset{layout.end()})) {
    for (const Extent& extent : decode(layout.extents()))
      whole = copy_extent(remains, extent, copy, context) && whole;
    if (layout.end() >= layout.size()) break;
  }
  check(::ftruncate(copy.get(), static_cast<off_t>(layout.size())), context);
  const std::array times{to_timespec(file.attr.atime()), to_timespec(file.attr.mtime())};
  check(::fchmod(copy.get(), file.attr.mode() & ACCESSPERMS), context);
  check(::futimens(copy.get(), times.data()), context);
  check(::fsync(copy.get()), context);
  return whole;
}

}  // namespace

void save_unpublished(Remains& remains, const GlobalDir& global, const std::string& job,
                      const Path& to) {
  for (const JobRemains::File& file : remains.journal().unpublished_files()) {
    const Path path = to / file.path;
    const Path incomplete = path.native() + ".warren-" + job;
    const std::string context = "cannot save " + quote(path.native());
    if (std::filesystem::exists(std::filesystem::symlink_status(path))) {
      fail(EEXIST, context + ": it exists; give --to an empty directory");
    }
    std::filesystem::create_directories(path.parent_path());
    if (S_ISLNK(file.attr.mode())) {
      check(::symlink(file.link_target.c_str(), path.c_str()), context);
    } else if (copy_contents(remains, global, file,
                             open_file(incomplete, O_WRONLY | O_CREAT | O_EXCL), context)) {
      check(::rename(incomplete.c_str(), path.c_str()), context);
    }
  }
  check(::syncfs(open_file(to, O_RDONLY).get()), "cannot sync " + quote(to.native()));
}

}  // namespace warren

#include <fcntl.h>
#include <fmt/format.h>
#include <spdlog/spdlog.h>
#include <unistd.h>

#include <climits>

#include "mover/attributes.h"
#include "remains.h"
#include "warren/lookup.h"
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
  return whole;
}

class Rescue {
 public:
  using File = JobRemains::File;

  Rescue(Remains& remains, const GlobalDir& global, const std::string& job, const Path& to)
      : remains_(remains), global_(global), suffix_(".warren-" + job), to_(to) {}

  // Its parent has been saved.
  void save(const File& file) {
    const Path path = to_ / file.path;
    const std::string context = "cannot save " + quote(path.native());
    const auto found = std::filesystem::symlink_status(path);
    if (S_ISDIR(file.attr.mode()) && is_directory(found)) return;
    if (exists(found)) fail(EEXIST, context + ": it exists; give --to an empty directory");
    std::filesystem::create_directories(path.parent_path());

    if (const Saved* first = lookup(saved_, file.id)) {
      check(::link(first->path.c_str(), name_for(path, first->whole).c_str()), context);
    } else if (S_ISREG(file.attr.mode())) {
      save_contents(file, path, context);
    } else if (S_ISDIR(file.attr.mode())) {
      check(::mkdir(path.c_str(), S_IRWXU), context);
      directories_.push_back(&file);
    } else if (const auto made = attempt([&] { make_file(path, file.attr, file.link_target); })) {
      saved_[file.id] = {path, true};
      give_attributes(file, path);
    } else {
      // A disk that cannot hold such a file must not keep the data from being saved.
      spdlog::warn("{}: {}", context, made.error().message);
    }
  }

  // Directories get their modes, default ACLs and times once they are filled.
  void finish() const {
    for (auto dir = directories_.rbegin(); dir != directories_.rend(); ++dir) {
      give_attributes(**dir, to_ / (*dir)->path);
    }
    check(::syncfs(open_file(to_, O_RDONLY).get()), "cannot sync " + quote(to_.native()));
  }

 private:
  struct Saved {
    Path path;
    bool whole;
  };

  Path name_for(const Path& path, bool whole) const {
    if (whole) return path;
    return path.parent_path() /
           (path.filename().native().substr(0, NAME_MAX - suffix_.size()) + suffix_);
  }

  void save_contents(const File& file, const Path& path, const std::string& context) {
    const Path incomplete = name_for(path, false);
    const Fd copy = open_file(incomplete, O_WRONLY | O_CREAT | O_EXCL);
    const bool whole = copy_contents(remains_, global_, file, copy, context);
    give_attributes(file, incomplete);
    check(::fsync(copy.get()), context);
    if (whole) check(::rename(incomplete.c_str(), path.c_str()), context);
    saved_[file.id] = {name_for(path, whole), whole};
  }

  pb::Xattrs xattrs_of(const File& file) const {
    if (file.xattrs) return *file.xattrs;
    const std::string path = remains_.journal().path_on_global(file.id);
    return !path.empty() && global_.status(path) ? global_.xattrs(path) : pb::Xattrs{};
  }

  void give_attributes(const File& file, const Path& path) const {
    pb::Attr wanted = file.attr;
    // Only root can give a file away, and no user can give it to a group of others.
    std::ignore = ::lchown(path.c_str(), -1, wanted.gid());
    std::ignore = ::lchown(path.c_str(), wanted.uid(), -1);
    const pb::Attr now = status_of(open_file(path, O_PATH | O_NOFOLLOW)).attr;
    if (now.uid() != wanted.uid() || now.gid() != wanted.gid()) {
      wanted.set_mode(wanted.mode() & ~(S_ISUID | S_ISGID));
      wanted.set_uid(now.uid());
      wanted.set_gid(now.gid());
    }
    const auto given = attempt([&] { match_attributes(path, now, wanted, xattrs_of(file)); });
    if (given) return;
    spdlog::warn("{} is saved without its xattrs: {}", quote(path.native()), given.error().message);
    match_attributes(path, now, wanted, {});
  }

  Remains& remains_;
  const GlobalDir& global_;
  std::string suffix_;
  Path to_;
  std::map<FileId, Saved> saved_;
  std::vector<const File*> directories_;
};

}  // namespace

void save_unpublished(Remains& remains, std::span<const JobRemains::File> files,
                      const GlobalDir& global, const std::string& job, const Path& to) {
  Rescue rescue(remains, global, job, to);
  for (const JobRemains::File& file : files) rescue.save(file);
  rescue.finish();
}

}  // namespace warren

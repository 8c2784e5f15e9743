// What each kind of step does to global.
#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include "attributes.h"
#include "backing.h"
#include "publisher.h"
#include "warren/protocol.h"
#include "warren/text.h"

namespace warren {
namespace {

constexpr int kMaxOtherNames = 1000;

std::string leaf(const std::string& path) { return Path(path).filename(); }

std::string changed_outside(const Target& file, std::string_view skipped) {
  return fmt::format("{} was removed or replaced from outside the job, and so was not {}",
                     quote(file.path), skipped);
}

}  // namespace

pb::Published Publisher::apply(const Action& action, bool prepared) {
  pb::Published result;
  const pb::Step& step = action.step;
  if (step.has_make()) {
    make(action, result);
  } else if (step.has_commit()) {
    action.destination.empty() ? commit_in_place(action, result)
                               : commit_hidden(action, prepared, result);
  } else if (step.has_link()) {
    link(action, result);
  } else if (step.has_remove() || step.has_unpark()) {
    remove(action, result);
  } else if (step.has_rename_from()) {
    rename(action, result);
  } else if (find(action.file)) {
    const auto file = dir_.locate(action.file.path);
    step.has_set_attr() ? change_attributes(file.path, step.set_attr())
                        : change_xattr_on(file.path, step.set_xattr());
  }
  // It took the place of a file that itself had to go under another name.
  if (result.alias().empty() && step.has_rename_from() &&
      leaf(action.destination) != step.name().name()) {
    result.set_alias(leaf(action.destination));
  }
  return result;
}

std::optional<FileStatus> Publisher::find(const Target& target) const {
  if (!target) return std::nullopt;
  auto found = dir_.status(target.path);
  if (found && target.identity && !same_file(found->identity, *target.identity))
    return std::nullopt;
  return found;
}

std::string Publisher::other_name(const std::string& destination, int attempt) const {
  if (attempt == 0) return destination;
  const std::string suffix =
      fmt::format(".warren-{}{}", job_, attempt > 1 ? fmt::format("-{}", attempt) : "");
  return join_path(parent_path(destination),
                   leaf(destination).substr(0, max_name_ - suffix.size()) + suffix);
}

void Publisher::take_free_name(const std::string& destination, bool skip_own, pb::Published& result,
                               const std::function<bool(const std::string&)>& take) const {
  for (int n = skip_own ? 1 : 0; n < kMaxOtherNames; ++n) {
    const std::string name = other_name(destination, n);
    auto taken = attempt([&] { return take(name); });
    if (!taken && taken.error().errnum == ENOENT && !dir_.status(parent_path(name), true)) {
      // An outsider has removed the directory.
      for (size_t slash = name.find('/'); slash != std::string::npos;
           slash = name.find('/', slash + 1)) {
        ::mkdir(dir_.locate(name.substr(0, slash)).c_str(), S_IRWXU);
      }
      taken = attempt([&] { return take(name); });
    }
    if (!std::move(taken).or_throw()) continue;
    if (n == 0) return;
    result.set_alias(leaf(name));
    result.set_conflict(
        quote(destination) +
        (skip_own ? " is incomplete, because data was lost or an outsider replaced it while the "
                    "job changed it; what there is of it is in "
                  : " appeared from outside the job and was left as it is; the job's file is ") +
        quote(name));
    return;
  }
  fail(EEXIST, "its name is taken, and so are all the others tried");
}

void Publisher::make(const Action& action, pb::Published& result) {
  const pb::Attr& attr = action.step.attr();
  take_free_name(action.destination, false, result, [&](const std::string& name) {
    const auto file = dir_.locate(name);
    const bool made = make_file(file.path, attr, action.link_target);
    const auto found = dir_.status(name, !made);
    require(found.has_value(), ENOENT);
    *result.mutable_identity() = found->identity;
    if (((found->attr.mode() ^ attr.mode()) & S_IFMT) != 0) return false;
    std::error_code unreadable;
    if (!made && S_ISLNK(attr.mode()) &&
        std::filesystem::read_symlink(file.path, unreadable) != action.link_target) {
      return false;
    }
    // An outsider's directory serves as well, but stays as they made it.
    if (made || (action.may_repeat && found->attr.uid() == attr.uid())) {
      match_attributes(file.path, found->attr, attr, {});
    }
    return true;
  });
}

void Publisher::set_size(const Action& action, const FileStatus& status) const {
  // An NFS client may not know yet what other nodes have written.
  if (!action.size || (Offset{status.attr.size()} == *action.size && !dir_.is_nfs())) return;
  with_owner_access(dir_.locate(action.file.path).path, [&] {
    const Fd file = dir_.open(action.file.path, O_WRONLY);
    check(::ftruncate(file.get(), static_cast<off_t>(action.size->bytes)), "truncate");
    check(::fdatasync(file.get()), "sync");
  });
}

void Publisher::commit_hidden(const Action& action, bool prepared, pb::Published& result) {
  *result.mutable_identity() = *action.file.identity;
  // Whatever goes wrong shows again below, where it is dealt with.
  if (prepared && attempt([&] { put(action, result); })) return;
  may_unlink_later_ = false;
  auto status = find(action.file);
  if (!status && dir_.is_nfs()) {
    dir_.refresh_parents(action.file.path);
    status = find(action.file);
  }
  if (!status) {
    if (find_moved(action, result) || action.may_repeat) return;
    fail(EIO, "its drained data has gone from the job directory");
  }
  set_size(action, *status);
  const bool rewrites = find(action.replaced).has_value();
  const pb::Xattrs xattrs = rewrites ? dir_.xattrs(action.replaced.path) : action.step.xattrs();
  const Result<void> moved = attempt([&] {
    match_attributes(dir_.locate(action.file.path).path, status->attr, action.step.attr(), xattrs);
    put(action, result);
  });
  if (moved || (moved.error().errnum != EXDEV && moved.error().errnum != EPERM))
    return moved.or_throw();
  put_copy(action, xattrs, result);
}

// For a directory on another filesystem, under a project quota, or with a group that the user can
// only inherit: the file has to be made there.
void Publisher::put_copy(const Action& action, const pb::Xattrs& xattrs, pb::Published& result) {
  Action copy = action;
  copy.file.path = join_path(parent_path(action.destination),
                             fmt::format(".warren-{}-{}", job_, leaf(action.file.path)));
  const auto location = dir_.locate(copy.file.path);
  const Result<void> published = attempt([&] {
    ::unlink(location.c_str());
    FileStatus status;
    with_owner_access(dir_.locate(action.file.path).path, [&] {
      const Fd to = dir_.open(copy.file.path, O_WRONLY | O_CREAT | O_EXCL);
      copy_data(dir_.open(action.file.path, O_RDONLY), to, kMaxOffset, "copy");
      check(::fdatasync(to.get()), "sync");
      status = status_of(to);
    });
    copy.file.identity = *result.mutable_identity() = status.identity;
    match_attributes(location.path, status.attr, action.step.attr(), xattrs);
    put(copy, result);
  });
  ::unlink(published ? dir_.locate(action.file.path).c_str() : location.c_str());
  published.or_throw();
}

void Publisher::commit_in_place(const Action& action, pb::Published& result) {
  const auto status = find(action.file);
  if (!status) {
    if (!action.may_repeat) result.set_conflict(changed_outside(action.file, "changed"));
    return;
  }
  set_size(action, *status);
  const pb::Attr& attr = action.step.attr();
  pb::AttrChange change;
  change.set_atime(attr.atime());
  change.set_mtime(attr.mtime());
  // Two movers that each let themselves into a read-only file may leave it open.
  if (status->attr.mode() != attr.mode() &&
      status->attr.mode() == (attr.mode() | S_IRUSR | S_IWUSR)) {
    change.set_mode(attr.mode() & ALLPERMS);
  }
  change_attributes(dir_.locate(action.file.path).path, change);
}

void Publisher::link(const Action& action, pb::Published& result) {
  const auto status = find(action.file);
  if (!status) {
    if (!action.may_repeat) result.set_conflict(changed_outside(action.file, "linked"));
    return;
  }
  take_free_name(action.destination, false, result, [&](const std::string& name) {
    if (::link(dir_.locate(action.file.path).c_str(), dir_.locate(name).c_str()) == 0) return true;
    if (errno != EEXIST) check(-1, "link");
    return find({name, status->identity}).has_value();
  });
}

// A second name in the job directory keeps the file for those who still have it open.
bool Publisher::park(const Target& file, const std::string& park_at) const {
  if (park_at.empty()) return false;
  if (find(file))
    std::ignore = ::link(dir_.locate(file.path).c_str(), dir_.locate(park_at).c_str());
  return find({park_at, file.identity}).has_value();
}

void Publisher::remove(const Action& action, pb::Published& result) {
  if (dir_.is_nfs()) dir_.status(action.file.path, true);  // Another client may have replaced it.
  result.set_parked(park(action.file, action.park_at));
  const auto file = dir_.locate(action.file.path);
  if (!find(action.file)) {
    if (!action.may_repeat && action.file && dir_.status(action.file.path)) {
      result.set_conflict(changed_outside(action.file, "removed"));
    }
  } else if (!action.is_directory) {
    if (::unlink(file.c_str()) != 0 && errno != ENOENT) check(-1, "unlink");
  } else if (::rmdir(file.c_str()) != 0 && errno != ENOENT) {
    if (errno != ENOTEMPTY && errno != EEXIST) check(-1, "rmdir");
    if (action.may_repeat) return;
    result.set_conflict(fmt::format("{} holds files from outside the job, and so was not removed",
                                    quote(action.file.path)));
  }
}

void Publisher::rename(const Action& action, pb::Published& result) {
  result.set_parked(park(action.replaced, action.park_at));
  if (find(action.file)) return put(action, result);
  if (!find_moved(action, result) && !action.may_repeat) {
    result.set_conflict(changed_outside(action.file, "renamed"));
  }
}

bool Publisher::find_moved(const Action& action, pb::Published& result) const {
  if (!action.file.identity) return false;
  const auto holds_it = [&](const std::string& name) {
    const auto found = dir_.status(name);
    require(found || name == action.destination, ESRCH);
    return found && same_file(found->identity, *action.file.identity);
  };
  return static_cast<bool>(
      attempt([&] { take_free_name(action.destination, action.displaced, result, holds_it); }));
}

void Publisher::put(const Action& action, pb::Published& result) {
  const std::string& from = action.file.path;
  if (!action.displaced && action.replaced) {
    dir_.status(action.replaced.path, true);  // Another NFS client may have replaced it.
    if (const auto old = find(action.replaced);
        old && (!action.over_empty || old->attr.size() == 0)) {
      if (::rename(dir_.locate(from).c_str(), dir_.locate(action.destination).c_str()) == 0) return;
      if (errno != ENOTEMPTY && errno != EEXIST) check(-1, "rename");
    }
  }
  take_free_name(action.destination, action.displaced, result, [&](const std::string& name) {
    if (move_unless_taken(from, name, action.is_directory)) return true;
    const auto found = dir_.status(name, true);
    if (found && action.is_directory && S_ISDIR(found->attr.mode())) {
      merge_directories(from, name, result);
      return true;
    }
    // An earlier attempt made the link, and did not get to the unlink.
    const bool is_ours =
        found && action.file.identity && same_file(found->identity, *action.file.identity);
    return is_ours && check(::unlink(dir_.locate(from).c_str()), "unlink") == 0;
  });
}

bool Publisher::move_unless_taken(const std::string& from, const std::string& to,
                                  bool is_directory) {
  const auto source = dir_.locate(from);
  const auto target = dir_.locate(to);
  if (can_refuse_replacing_) {
    if (::renameat2(AT_FDCWD, source.c_str(), AT_FDCWD, target.c_str(), RENAME_NOREPLACE) == 0)
      return true;
    if (errno == EEXIST) return false;
    if (errno != EINVAL) check(-1, "rename");
    can_refuse_replacing_ = false;  // NFS and Lustre cannot.
  }
  if (!is_directory) {
    if (::link(source.c_str(), target.c_str()) == 0) {
      if (!may_unlink_later_) return check(::unlink(source.c_str()), "unlink") == 0;
      // Should this fail, the name goes with the job directory.
      finish_unlinking();
      unlinking_ = start([path = source.path] { return ::unlink(path.c_str()) == 0; });
      return true;
    }
    if (errno == EEXIST) return false;
    if (errno != EPERM && errno != EOPNOTSUPP) check(-1, "link");
  }
  dir_.refresh_parents(to);
  return !dir_.status(to, true) && check(::rename(source.c_str(), target.c_str()), "rename") == 0;
}

void Publisher::merge_directories(const std::string& from, const std::string& into,
                                  pb::Published& result) {
  std::vector<Action> moves;
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator(dir_.locate(from).path, error)) {
    Action& move = moves.emplace_back();
    move.file.path = join_path(from, entry.path().filename().native());
    move.destination = join_path(into, entry.path().filename().native());
  }
  for (Action& move : moves) {
    const auto found = dir_.status(move.file.path);
    if (!found) continue;
    move.file.identity = found->identity;
    move.is_directory = S_ISDIR(found->attr.mode());
    pb::Published moved;
    put(move, moved);
    if (!moved.conflict().empty()) result.set_conflict(moved.conflict());
  }
  check(::rmdir(dir_.locate(from).c_str()), "rmdir");
}

}  // namespace warren

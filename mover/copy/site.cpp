#include "site.h"

#include <fmt/format.h>

#include "names.h"
#include "warren/global_dir.h"
#include "warren/text.h"

namespace warren::copying {

bool copies_locally(const Plan& plan) {
  const auto is_local = [](const Path& path) {
    return kind_of_volume(open_file(path, O_PATH)) == Volume::Kind::local;
  };
  return is_local(plan.home) && is_local(plan.roots[0].source);
}

const Fd& Site::source() {
  if (!source_) {
    source_ = open_directory(root().source, task_.directory().path(), plan().follows_links());
  }
  return source_;
}

const Fd& Site::target() {
  if (!target_) target_ = open_directory(root().target, task_.directory().path(), false);
  return target_;
}

std::pair<Fd, std::string> Site::find_in_parent() const {
  const Path& top = root().target;
  const std::string& path = task_.directory().path();
  if (path.empty()) {
    return {open_directory(top.has_parent_path() ? top.parent_path() : ".", "", false),
            top.filename()};
  }
  return {open_directory(top, parent_path(path), false), std::string(last_name(path))};
}

const Status& Site::target_status() {
  if (!target_status_) target_status_ = cached_status(target());
  return *target_status_;
}

Volume& Site::volume() {
  if (volume_ == nullptr) volume_ = &context_.volumes.target(target(), target_status());
  return *volume_;
}

bool Site::target_gives_acls() {
  if (!target_gives_acls_) target_gives_acls_ = has_default_acl(target());
  return *target_gives_acls_;
}

const Fd& Site::link_dest() {
  if (!link_dest_) {
    auto opened = attempt(
        [this] { return open_directory(options().link_dest, task_.directory().path(), false); });
    link_dest_ = opened ? std::move(*opened) : Fd();
  }
  return *link_dest_;
}

Status Site::source_status(const char* name) {
  if (plan().follows_links()) context_.names.refresh_way(source(), name);
  auto status = look_up(source().get(), name, plan().follows_links());
  if (!status) {
    fresh_status(source());
    status = look_up(source().get(), name, plan().follows_links());
  }
  if (!status) {
    fail(ENOENT,
         plan().follows_links() ? "it has vanished, or is a broken link" : "it has vanished");
  }
  return *status;
}

Fd Site::open_source(const char* name) {
  if (plan().follows_links()) context_.names.refresh_way(source(), name);
  // Not blocking keeps a FIFO that has taken the file's place from stopping the copy.
  const int flags = O_RDONLY | O_NONBLOCK | (plan().follows_links() ? 0 : O_NOFOLLOW);
  if (options().no_atime) {
    Fd file(::openat(source().get(), name, flags | O_NOATIME | O_CLOEXEC));
    if (file) return file;  // Only its owner may ask for that.
  }
  auto file = attempt([&] { return open_at(source(), name, flags, "open the source"); });
  if (file || file.error().errnum != EWOULDBLOCK) return std::move(file).or_throw();
  return open_at(source(), name, flags & ~O_NONBLOCK, "open the source");  // A lease must break.
}

void Site::record(std::string_view name, const Error& error) {
  const msg::Task::Kind kind = task_.kind();
  const std::string target = quote(plan().target_path(task_.directory(), name));
  msg::Problem& problem = *outcome_.add_errors();
  problem.set_errnum(error.errnum);
  if (kind == msg::Task::REMOVE || kind == msg::Task::EMPTY || kind == msg::Task::RMDIR) {
    problem.set_message(fmt::format("cannot delete {}: {}", target, error.message));
  } else {
    problem.set_message(fmt::format("cannot copy {} to {}: {}",
                                    quote(plan().source_path(task_.directory(), name)), target,
                                    error.message));
  }
}

void Site::record_attributes(std::string_view name, const Result<void>& result) {
  if (result) return;
  const std::string message =
      fmt::format("{} lacks some attributes: {}",
                  quote(plan().target_path(task_.directory(), name)), result.error().message);
  // A plain copy takes xattrs along only where the target has room for such things.
  if (result.error().errnum == EOPNOTSUPP && !options().preserve)
    return outcome_.add_warnings(message);
  msg::Problem& problem = *outcome_.add_errors();
  problem.set_errnum(result.error().errnum);
  problem.set_message(message);
}

void Site::note_change(std::string_view verb, std::string_view name) {
  if (!options().on_change) return;
  msg::Change& change = *outcome_.add_changes();
  change.set_verb(std::string(verb));
  change.set_path(plan().target_path(task_.directory(), name));
}

}  // namespace warren::copying

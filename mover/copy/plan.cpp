#include "plan.h"

#include <fmt/format.h>
#include <unistd.h>

#include <map>

#include "input_list.h"
#include "name_cache.h"
#include "names.h"
#include "resume_log.h"
#include "status.h"
#include "volumes.h"
#include "warren/checksum.h"
#include "warren/protocol.h"
#include "warren/text.h"

namespace warren::copying {
namespace {

// Of the meaning of copy.proto. Tasks that differ in it must not work together.
constexpr uint64_t kProtocolVersion = 2;
constexpr Size kLargestChunk = 1024_GiB;
constexpr Size kSmallestBuffer = 64_KiB;
constexpr Size kLargestBuffer = 64_MiB;

struct Source {
  Path path;      // Without slashes at its end.
  bool contents;  // It was written as DIR/, or has no name of its own.
  Status status;

  bool is_directory() const { return S_ISDIR(status.stx_mode); }
};

std::string shown(const Path& path) { return quote(path.native()); }

Path without_slashes(const Path& path) {
  const std::string& text = path.native();
  const size_t last = text.find_last_not_of('/');
  return text.substr(0, last == std::string::npos ? 1 : last + 1);
}

Path parent_of(const Path& path) { return path.has_parent_path() ? path.parent_path() : "."; }

// Every task must find the same files under these names, whatever its host has cached.
void refresh_ways(std::vector<Path> paths, const Path& destination, const CopyOptions& options) {
  NameCache names;
  const Fd here(::open(".", O_PATH | O_CLOEXEC));
  paths.insert(paths.end(), {destination, options.link_dest, options.input_list});
  for (const Path& path : paths) names.refresh_way(here, path / ".");
}

std::optional<Status> look_at(const Path& path, bool follow, std::string_view role) {
  auto status = attempt([&] { return look_up(AT_FDCWD, path.c_str(), follow); });
  if (status) return *status;
  throw Failure(
      system_error(status.error().errnum, fmt::format("cannot use {} as {}", shown(path), role)));
}

Source find_source(const Path& given, const CopyOptions& options) {
  if (given.native().starts_with("daos://")) fail(ENOTSUP, "DAOS paths need a dfuse mount");
  const bool follow = options.symlinks == CopyOptions::Symlinks::follow;
  auto status = look_at(given, follow, "a source");
  if (!status) fail(ENOENT, fmt::format("the source {} does not exist", shown(given)));
  if (options.mirror && options.symlinks == CopyOptions::Symlinks::keep) {
    const auto behind = attempt([&] { return look_up(AT_FDCWD, given.c_str(), true); });
    if (behind && *behind && S_ISDIR((*behind)->stx_mode)) status = *behind;
  }
  const Path name = given.filename();
  const bool contents = name.empty() || name == "." || name == "..";
  return {without_slashes(given), contents || (options.mirror && S_ISDIR(status->stx_mode)),
          *status};
}

// If `inner` is the directory `outer` or lies under it, the first step down, which may be empty.
// It goes by inodes, so that neither symlinks nor bind mounts hide anything.
std::optional<Path> step_towards(const Status& outer, const Path& inner) {
  std::error_code unreachable;
  Path step;
  for (Path at = std::filesystem::weakly_canonical(std::filesystem::absolute(inner), unreachable);
       !at.empty(); step = at.filename(), at = at.parent_path()) {
    const auto status = attempt([&] { return look_up(AT_FDCWD, at.c_str()); });
    if (status && *status && same_inode(**status, outer)) return step;
    if (at == at.root_path()) break;
  }
  return std::nullopt;
}

void refuse_overlap(const Source& source, const Path& target, const CopyOptions& options) {
  const auto existing = look_at(target, source.is_directory(), "a destination");
  if (existing && same_inode(*existing, source.status)) {
    fail(EINVAL, fmt::format("{} and {} are the same file", shown(source.path), shown(target)));
  }
  if (source.is_directory() && step_towards(source.status, target)) {
    fail(EINVAL, fmt::format("cannot copy {} into itself, at {}; choose a destination outside it",
                             shown(source.path), shown(target)));
  }
  if (!existing || !S_ISDIR(existing->stx_mode)) return;
  const auto step =
      step_towards(*existing, source.is_directory() ? source.path : parent_of(source.path));
  if (step && (!source.is_directory() || options.delete_extras ||
               look_at(source.path / *step, false, "a source"))) {
    fail(EINVAL, fmt::format("copying to {} would change the source {}, which lies inside it; "
                             "move the source elsewhere first",
                             shown(target), shown(source.path)));
  }
}

void refuse_shared_names(const std::vector<Source>& sources, const Path& destination) {
  absl::flat_hash_map<std::string, const Source*> claims;
  for (const Source& source : sources) {
    const auto claim = [&](std::string_view name) {
      const auto [earlier, is_new] = claims.emplace(name, &source);
      if (is_new) return;
      fail(EEXIST, fmt::format("{} and {} would both write {}; copy them to different places",
                               shown(earlier->second->path), shown(source.path),
                               shown(destination / name)));
    };
    if (source.contents) {
      for_each_name(read_directory(open_file(source.path, O_RDONLY | O_DIRECTORY)), claim);
    } else {
      claim(source.path.filename().native());
    }
  }
}

// One source's target must not hold another source, which would change while it is read.
void refuse_chains(const std::vector<Source>& sources, const Path& destination) {
  const Status home = *look_at(destination, true, "a destination");
  absl::flat_hash_map<std::string, const Source*> inside;
  absl::flat_hash_map<std::string, std::optional<Path>> steps;  // A glob has few parents.
  for (const Source& source : sources) {
    const Path directory = source.is_directory() ? source.path : parent_of(source.path);
    const auto [known, is_new] = steps.try_emplace(directory.native());
    if (is_new) known->second = step_towards(home, directory);
    if (known->second) inside.emplace(known->second->native(), &source);
  }
  for (const Source& source : sources) {
    for (const auto& [name, victim] : inside) {
      if (source.contents ? look_at(source.path / name, false, "a source").has_value()
                          : source.path.filename() == name) {
        fail(EINVAL, fmt::format("copying {} would change the source {}; copy them one at a time",
                                 shown(source.path), shown(victim->path)));
      }
    }
  }
}

void place_inside(Plan& plan, const std::vector<Source>& sources, const Path& destination) {
  std::map<Path, std::string> names_by_parent;
  for (const Source& source : sources) {
    const Path name = source.path.filename();
    refuse_overlap(source, source.contents ? destination : destination / name, plan.options);
    if (source.contents) {
      plan.roots.push_back(
          {source.path, destination, {}, plan.options.preserve && sources.size() == 1});
    } else {
      add_name(names_by_parent[parent_of(source.path)], name.native());
    }
  }
  if (sources.size() > 1) {
    refuse_shared_names(sources, destination);
    refuse_chains(sources, destination);
  }
  for (auto& [parent, names] : names_by_parent) {
    plan.roots.push_back({parent, destination, {}, false, {{"", std::move(names)}}});
  }
  plan.home = destination;
}

void place_as(Plan& plan, const Source& source, Path destination) {
  if (const auto link = look_at(destination, false, "a destination");
      link && S_ISLNK(link->stx_mode) && !S_ISLNK(source.status.stx_mode)) {
    std::error_code broken;
    const Path behind = std::filesystem::canonical(destination, broken);
    if (broken) fail(ENOENT, shown(destination) + " is a broken symbolic link; remove it first");
    destination = behind;
  }
  plan.home = parent_of(destination);
  if (!look_at(plan.home, true, "a destination")) {
    fail(ENOENT, fmt::format("the directory {} does not exist; create it first", shown(plan.home)));
  }
  if (const auto existing = look_at(destination, false, "a destination");
      existing && type_of(*existing) != type_of(source.status) &&
      (source.is_directory() || !(S_ISREG(existing->stx_mode) || S_ISLNK(existing->stx_mode)))) {
    fail(source.is_directory() ? ENOTDIR : EINVAL,
         fmt::format("{} is another kind of file than {}; remove it or choose another destination",
                     shown(destination), shown(source.path)));
  }
  refuse_overlap(source, destination, plan.options);
  if (source.is_directory()) return plan.roots.push_back({source.path, destination, {}, true});
  std::string name;
  add_name(name, source.path.filename().native());
  plan.roots.push_back(
      {parent_of(source.path), plan.home, destination.filename(), false, {{"", name}}});
}

// The same command finds the same log, whatever its options, and wherever a host has mounted them.
std::string resume_log_name(const std::vector<Source>& sources, const Path& destination) {
  const auto spell = [](const Path& path) {
    return std::filesystem::absolute(path).lexically_normal();
  };
  const Path target = spell(destination);
  uint64_t hash = checksum(target.filename().native());
  for (const Source& source : sources)
    hash = checksum(spell(source.path).lexically_relative(target).native(), hash);
  return fmt::format(".warren-resume-{:016x}", hash);
}

void check_options(CopyOptions& options) {
  const auto round_up = [](Size size, Size unit) { return Offset{size.bytes}.ceil(unit).bytes; };
  // Chunks are whole pages on any host, so that no page has two writers.
  options.chunk_size = {
      round_up(std::clamp(options.chunk_size, kChunkSize, kLargestChunk), kChunkSize)};
  options.buffer_size = {
      round_up(std::clamp(options.buffer_size, kSmallestBuffer, kLargestBuffer), kSmallestBuffer)};
  if (options.link_dest.empty()) return;
  const auto status = look_at(options.link_dest, true, "--link-dest");
  if (!status || !S_ISDIR(status->stx_mode)) {
    fail(ENOTDIR, fmt::format("--link-dest {} is not a directory", shown(options.link_dest)));
  }
}

uint64_t fingerprint_of(const Plan& plan, const std::vector<Source>& sources) {
  const CopyOptions& options = plan.options;
  uint64_t hash = digest({kProtocolVersion, plan.style(), options.mirror, options.verify,
                          options.compare_contents, options.delete_extras,
                          checksum(options.link_dest.native())});
  absl::flat_hash_set<uint64_t> devices;
  for (const Source& source : sources) {
    hash = digest({hash, source.status.stx_ino});
    // Inode numbers repeat from one host's own disk to the next.
    const uint64_t device = device_of(source.status);
    const int flags = O_PATH | (S_ISLNK(source.status.stx_mode) ? O_NOFOLLOW : 0);
    if (devices.insert(device).second &&
        kind_of_volume(open_file(source.path, flags)) == Volume::Kind::local) {
      hash = checksum(boot_id(), digest({hash, device}));
    }
  }
  for (const Root& root : plan.roots) hash = checksum(root.new_name, hash);
  return hash;
}

std::string path_under(Path base, const std::string& directory, std::string_view name) {
  if (!directory.empty()) base /= directory;
  if (!name.empty()) base /= name;
  return base;
}

}  // namespace

std::string Plan::source_path(const msg::Place& directory, std::string_view name) const {
  return path_under(roots.at(directory.root()).source, directory.path(), name);
}

std::string Plan::target_path(const msg::Place& directory, std::string_view name) const {
  return path_under(roots.at(directory.root()).target, directory.path(),
                    name.empty() ? "" : target_name(directory, name));
}

std::string Plan::target_name(const msg::Place& directory, std::string_view name) const {
  const std::string& new_name = roots.at(directory.root()).new_name;
  return new_name.empty() ? std::string(name) : new_name;
}

uint64_t Plan::style() const {
  return digest({options.preserve, options.hard_links, options.acls, options.sparse,
                 static_cast<uint64_t>(options.xattrs), follows_links()});
}

Plan make_plan(const std::vector<Path>& sources, const Path& destination, CopyOptions options) {
  if (sources.empty() || destination.empty()) fail(EINVAL, "give a source and a destination");
  if (options.mirror && sources.size() > 1) fail(EINVAL, "a mirror has one source");
  refresh_ways(sources, destination, options);
  check_options(options);
  Plan plan{std::move(options)};
  std::vector<Source> found;
  found.reserve(sources.size());
  for (const Path& source : sources) found.push_back(find_source(source, plan.options));

  const Path target = without_slashes(destination);
  const auto existing = look_at(target, true, "a destination");
  const std::string log = resume_log_name(found, target);
  // A directory that an interrupted run made is the copy, and not a place to copy into.
  const bool resumes = found.size() == 1 && target.filename() != "." && !plan.options.mirror &&
                       is_log_of(parent_of(target) / log, target);
  if (existing && S_ISDIR(existing->stx_mode) && !resumes) {
    place_inside(plan, found, target);
  } else if (found.size() == 1) {
    place_as(plan, found[0], target);
  } else {
    fail(ENOTDIR, shown(destination) + " is not a directory, which several sources need");
  }
  // A mirror of a read-only directory is read-only, and is opened up while it is written.
  const bool may_open_up = plan.home == plan.roots[0].target && plan.roots[0].takes_attributes &&
                           existing->stx_uid == ::geteuid();
  if (!plan.options.dry_run && !may_open_up) {
    check(::faccessat(AT_FDCWD, plan.home.c_str(), W_OK | X_OK, AT_EACCESS),
          "cannot write in " + shown(plan.home));
  }
  if (!plan.options.mirror && !plan.options.dry_run &&
      (found.size() > 1 || found[0].is_directory())) {
    plan.resume_log = plan.home / log;
  }
  if (!plan.options.input_list.empty()) choose_listed(plan.roots, plan.options.input_list);
  plan.fingerprint = fingerprint_of(plan, found);
  return plan;
}

}  // namespace warren::copying

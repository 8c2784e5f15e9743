#include "transfers.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include "cli/process/apart.h"
#include "warren/copy.h"
#include "warren/global_dir.h"
#include "warren/text.h"

namespace warren {
namespace {

namespace fs = std::filesystem;

// Durably, because the scratch is deleted next. Other hosts make the same ones meanwhile.
void make_directories(const Path& path) {
  std::error_code missing;
  if (fs::is_directory(path, missing)) return;
  if (!path.has_filename()) return make_directories(path.parent_path());
  make_directories(path.parent_path());
  const std::string context = "cannot create " + quote(path.native());
  if (::mkdir(path.c_str(), ACCESSPERMS) != 0) {
    if (errno != EEXIST) check(-1, context);
    // Opening it gets past an NFS client's memory of its absence, and fails for a file.
    open_file(path, O_PATH | O_DIRECTORY);
    return;
  }
  if (const Fd parent(::open(path.parent_path().c_str(), O_RDONLY | O_CLOEXEC)); parent)
    check(::fsync(parent.get()), context);
}

void copy(const std::string& source, CopyPlacement placement) {
  struct stat status {};
  check(::stat(source.c_str(), &status), "cannot find its source");
  std::error_code missing;
  placement.source_is_directory = S_ISDIR(status.st_mode);
  placement.destination_is_directory = fs::is_directory(placement.destination, missing);
  const Path target = placement.target();
  // What has a name goes into its parent, so that a directory brings its mode along.
  // A link that is named stands for what it leads to, which may go with the scratch.
  const bool is_link = fs::is_symlink(source, missing);
  const std::string from = is_link ? fs::canonical(source).native() : source;
  const bool named_directory =
      placement.source_is_directory && !placement.source_name.empty() && !is_link;
  const bool contents = placement.source_is_directory && !named_directory;
  make_directories(contents ? target : target.parent_path());
  copy_files({contents ? from + "/" : from}, named_directory ? target.parent_path() : target,
             {.hard_links = true})
      .or_throw();
}

// In a process of its own, which is the one way to stop a copy that is under way.
Result<void> attempt_apart(const Task& work, const Task& keep_going) {
  return attempt([&] {
    keep_going();
    const Apart copy([&] {
      work();
      return "";
    });
    const auto waited = attempt([&] {
      while (!copy.wait_for(50ms)) keep_going();
    });
    if (!waited) copy.kill();
    const auto copied = attempt([&] { copy.result("the copy"); });
    waited.or_throw();
    copied.or_throw();
  });
}

}  // namespace

void carry_out(const Transfer& transfer, const Path& root, const std::string& index,
               const Task& keep_going) {
  const std::string inside = root.native() + transfer.inside;
  std::string name = Path(transfer.outward ? transfer.inside : transfer.outside).filename();
  if (name == ".") name.clear();
  const auto copied = attempt_apart(
      [&] {
        copy(transfer.outward ? inside : transfer.outside,
             {.source_name = name,
              .destination = transfer.outward ? transfer.outside : inside,
              .index = index});
      },
      keep_going);
  if (copied) return;
  fail(copied.error().errnum,
       fmt::format("{} failed{}: {}{}", quote("#DW " + transfer.line.text),
                   index.empty() ? "" : " for " + index, copied.error().message,
                   transfer.outward || copied.error().errnum != ENOSPC ? "" : "; raise capacity="));
}

std::vector<std::string> node_directories(const Path& backing) {
  std::vector<std::string> names;
  std::error_code error;
  for (const auto& entry : fs::directory_iterator(backing, error)) {
    if (entry.path().filename() != kWarrenDir) names.push_back(entry.path().filename());
  }
  if (error) throw Failure(system_error(error.value(), "cannot list " + quote(backing.native())));
  std::sort(names.begin(), names.end());
  return names;
}

void remove_tree(const Path& path) {
  std::error_code error;
  fs::remove_all(path, error);
  if (error == std::errc::permission_denied) {
    // The iterator enters a directory only after it has shown it.
    fs::permissions(path, fs::perms::owner_all, fs::perm_options::add, error);
    for (fs::recursive_directory_iterator at(path, error), end; at != end; at.increment(error)) {
      if (fs::is_directory(at->symlink_status(error)))
        fs::permissions(at->path(), fs::perms::owner_all, fs::perm_options::add, error);
    }
    fs::remove_all(path, error);
  }
  if (error) throw Failure(system_error(error.value(), "cannot remove " + quote(path.native())));
}

}  // namespace warren

#include "whole_directory.h"

#include <cstdio>

#include "names.h"

namespace warren::copying {
namespace {

// A kill loses all of the directory, so it must be no more than any other task.
constexpr Size kMostBytes = 4_MiB;

}  // namespace

bool offer_whole_directory(Site& site, const Fd& parent, const std::string& names) {
  const CopyOptions& options = site.options();
  const bool has_subdirectories = cached_status(site.source()).stx_nlink > 2;
  if (names.empty() || has_subdirectories || options.dry_run || !options.link_dest.empty() ||
      site.plan().follows_links() ||
      site.context().volumes.target(parent, cached_status(parent)).kind() != Volume::Kind::local) {
    return false;
  }
  google::protobuf::RepeatedPtrField<msg::Entry> entries;
  Size bytes;
  bool fits = true;
  for_each_name(names, [&](std::string_view name) {
    if (!fits) return;
    const auto status = attempt([&] { return site.source_status(name.data()); });
    fits = status && S_ISREG(status->stx_mode) && (status->stx_nlink == 1 || !options.hard_links) &&
           (bytes += {status->stx_size}) <= std::min(kMostBytes, options.chunk_size);
    if (!fits) return;
    msg::Entry& entry = *entries.Add();
    entry.set_name(name.data(), name.size());
    entry.set_need(msg::Entry::COPYING);
    entry.set_type(S_IFREG);
    entry.set_size(status->stx_size);
  });
  if (fits) site.outcome().mutable_entries()->Swap(&entries);
  return fits;
}

std::string begin_whole_directory(Site& site) {
  const auto [parent, name] = site.find_in_parent();
  std::string draft = draft_name(name);
  site.await_lease();
  check(::mkdirat(parent.get(), draft.c_str(), S_IRWXU), "make the directory");
  site.use_as_target(
      open_at(parent, draft.c_str(), O_PATH | O_DIRECTORY | O_NOFOLLOW, "open the directory"));
  return draft;
}

bool publish_whole_directory(Site& site, const std::string& draft) {
  const auto [parent, name] = site.find_in_parent();
  site.await_lease();
  const int result =
      ::renameat2(parent.get(), draft.c_str(), parent.get(), name.c_str(), RENAME_NOREPLACE);
  if (result != 0 && errno == EEXIST) return false;
  check(result, "rename");
  site.note_change("mkdir", "");
  return true;
}

}  // namespace warren::copying

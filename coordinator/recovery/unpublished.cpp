#include "unpublished.h"

#include <absl/container/flat_hash_set.h>

namespace warren {
namespace {

using Names = std::map<std::string, FileId>;

absl::btree_set<FileId> changed_files(const State& state) {
  absl::btree_set<FileId> files;
  for (const auto& [id, step] : state.log()) files.insert(FileId{step.file()});
  for (const auto& [id, body] : state.bodies()) {
    if (body.layers.back().is_changed()) files.insert(body.file);
  }
  absl::erase_if(files, [&](FileId file) {
    return file == FileId::root || state.inode(file).attr.nlink() == 0;
  });
  return files;
}

Names known_names(const State& state) {
  Names names;
  absl::flat_hash_set<FileId> visited;
  std::vector<std::pair<std::string, FileId>> to_visit{{"", FileId::root}};
  while (!to_visit.empty()) {
    const auto [path, id] = std::move(to_visit.back());
    to_visit.pop_back();
    const Inode* inode = state.find(id);
    if (inode == nullptr) continue;
    names[path] = id;
    if (!inode->entries || !visited.insert(id).second) continue;
    for (const auto& [name, entry] : *inode->entries) {
      to_visit.emplace_back(join_path(path, name), entry.file);
    }
  }
  return names;
}

}  // namespace

std::vector<JobRemains::File> find_unpublished(const State& state) {
  const absl::btree_set<FileId> changed = changed_files(state);
  const Names known = known_names(state);
  absl::btree_set<FileId> nameless = changed;
  Names wanted;
  for (const auto& [path, file] : known) {
    if (!changed.contains(file)) continue;
    nameless.erase(file);
    for (std::string at = path; !at.empty() && !wanted.contains(at); at = parent_path(at)) {
      wanted[at] = known.at(at);
    }
  }
  // An outsider has removed its directory, or the job knows none of its remaining links.
  for (const FileId file : nameless) wanted.emplace(state.display_path(file), file);

  std::vector<JobRemains::File> files;
  for (const auto& [path, id] : wanted) {
    const Inode& inode = state.inode(id);
    files.push_back({id, path, inode.attr, inode.target,
                     inode.xattrs ? std::optional(*inode.xattrs) : std::nullopt});
  }
  return files;
}

}  // namespace warren

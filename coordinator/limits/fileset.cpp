#include "fileset.h"

namespace warren {

bool Fileset::contains_directory(FileId dir) const {
  for (const Inode* at = state_.find(dir); at != nullptr; at = state_.find(dir)) {
    if (dir == root_) return true;
    dir = at->name.dir;
  }
  return false;
}

bool Fileset::has_name_inside(FileId file, const Place& place) const {
  return state_.file_at(name_in(place.dir, place.name)) == file && contains_directory(place.dir);
}

bool Fileset::contains(FileId file) const {
  const Inode* inode = state_.find(file);
  if (inode == nullptr) return false;
  if (root_ == FileId::root) return true;
  if (inode->is_directory()) return contains_directory(file);
  if (inode->attr.nlink() == 0) return contains_directory(inode->name.dir);
  const auto is_inside = [&](const Place& place) { return has_name_inside(file, place); };
  if (is_inside(inode->name) || std::any_of(inode->places.begin(), inode->places.end(), is_inside))
    return true;
  // Any other name of a hard link is still on its way to global.
  return inode->pending_steps > 0 &&
         std::any_of(state_.log().begin(), state_.log().end(), [&](const auto& entry) {
           return entry.second.file() == raw(file) && is_inside(Place::of(entry.second.name()));
         });
}

Size space_of(const Inode& inode) {
  constexpr uint64_t kBlock = 512;
  return {inode.is_regular() ? std::min(inode.attr.size(), inode.attr.blocks() * kBlock) : 0};
}

Size Fileset::measure() const {
  Size total;
  absl::btree_set<FileId> linked;
  for (std::vector<FileId> directories{root_}; !directories.empty();) {
    const Inode* dir = state_.find(directories.back());
    directories.pop_back();
    if (dir == nullptr) continue;
    for (const auto& [name, entry] : *dir->entries) {
      const Inode* inode = state_.find(entry.file);
      if (inode == nullptr) continue;
      if (inode->is_directory()) directories.push_back(entry.file);
      if (inode->touched && (inode->attr.nlink() == 1 || linked.insert(entry.file).second))
        total += space_of(*inode);
    }
  }
  for (const auto& [file, openers] : state_.open_files()) {
    const Inode& inode = state_.inode(file);
    if (inode.touched && inode.attr.nlink() == 0 && contains(file)) total += space_of(inode);
  }
  return total;
}

}  // namespace warren

#include "global_check.h"

#include <dirent.h>
#include <fcntl.h>
#include <unistd.h>

#include "warren/lookup.h"

namespace warren::sim {

GlobalCheck::GlobalCheck(World& world, Storage& storage, Model& model)
    : world_(world), storage_(storage), model_(model) {
  scan("", root_);
  storage.on_publish = [this] {
    scan("", root_);
    check();
  };
  storage.on_data_change = [this](uint64_t inode) {
    if (contents_.erase(inode) != 0) check();
  };
}

void GlobalCheck::scan(const std::string& path, Entry& dir) {
  dir.children.clear();
  const std::unique_ptr<DIR, int (*)(DIR*)> stream(::opendir(storage_.dir.locate(path).c_str()),
                                                   ::closedir);
  // NOLINTNEXTLINE(concurrency-mt-unsafe): there is one thread.
  while (const dirent* item = ::readdir(stream.get())) {
    if (item->d_name[0] == '.') continue;
    struct stat status {};
    warren::check(::fstatat(::dirfd(stream.get()), item->d_name, &status, 0), "stat");
    Entry& entry = dir.children[item->d_name] = {status.st_ino, status.st_mode};
    if (S_ISDIR(status.st_mode)) scan(join_path(path, item->d_name), entry);
    // All that the publisher does to contents is to set their size.
    const Contents* known = lookup(contents_, entry.inode);
    if (known != nullptr && known->size.bytes != static_cast<uint64_t>(status.st_size)) {
      contents_.erase(entry.inode);
    }
  }
}

const GlobalCheck::Contents& GlobalCheck::read(const std::string& path, const Entry& entry) {
  const auto [known, is_new] = contents_.try_emplace(entry.inode);
  Contents& contents = known->second;
  if (!is_new) return contents;
  const Fd file = storage_.dir.open(path, O_RDONLY);
  contents.size = Offset{status_of(file).attr.size()};
  // No application writes the long hole before the far window.
  const Offset far = world_.plan.far_window;
  if (contents.size > far) contents.offset = far;
  if (contents.size == far && far > Offset{}) contents.offset = far - Size{1};
  contents.bytes.resize((contents.size - contents.offset).bytes);
  warren::check(::pread(file.get(), contents.bytes.data(), contents.bytes.size(),
                        static_cast<off_t>(contents.offset.bytes)),
                "read");
  return contents;
}

const std::string* GlobalCheck::contents_of(const File& file) const {
  const uint64_t* inode = lookup(inodes_, &file);
  return inode != nullptr ? &contents_.at(*inode).bytes : nullptr;
}

void GlobalCheck::check() {
  do {
    has_risen_ = false;
    inodes_.clear();
    check_directory("", model_.root(), root_);
  } while (has_risen_);
}

void GlobalCheck::raise(Tick& proven, Tick to) {
  has_risen_ = has_risen_ || to > proven;
  proven = std::max(proven, to);
}

// Changes in place may be partial, so a file's later bytes prove nothing about its earlier ones.
Tick GlobalCheck::proven_besides(const File* file) const {
  if (world_.lost_journal_tail) return model_.durable_through;
  Tick proven = std::max(proven_by_names_, model_.durable_through);
  for (const File& other : model_.files()) {
    if (&other != file) proven = std::max(proven, other.proven);
  }
  return proven;
}

void GlobalCheck::check_directory(const std::string& path, File& dir, const Entry& found) {
  for (const auto& [leaf, entry] : found.children) {
    // The appenders check their log themselves.
    const bool salvaged = world_.lost_journal_tail && leaf.starts_with("salvaged-");
    expect(dir.names.contains(leaf) || leaf == "log" || salvaged,
           "global has '{}', which nobody made", join_path(path, leaf));
  }
  for (auto& [leaf, name] : dir.names) {
    check_name(join_path(path, leaf), name, lookup(found.children, leaf));
  }
}

void GlobalCheck::check_name(const std::string& path, Name& name, const Entry* found) {
  const Tick proven = proven_besides(nullptr);
  size_t first = name.on_global;
  for (size_t i = first; i < name.bindings.size(); ++i) {
    const Binding& binding = name.bindings[i];
    // The renaming of a file that nobody has closed is in no step, and is lost with the journal.
    const File* subject = binding.file == nullptr && world_.lost_journal_tail && i > 0
                              ? name.bindings[i - 1].file
                              : binding.file;
    if (binding.end <= proven && (subject == nullptr || subject->born <= proven)) first = i;
  }
  std::string complaint = found != nullptr ? "it is a file that cannot be there" : "it is missing";
  for (size_t i = first; i < name.bindings.size(); ++i) {
    File* file = name.bindings[i].file;
    // A new file need not show if nobody has closed it, or if it is deleted before its turn.
    const bool optional =
        file == nullptr || file->born > proven || (file->may_be_gone && !file->has_shown);
    if (found == nullptr && !optional) continue;
    if (found != nullptr && (file == nullptr || !file->is_tagged(found->mode))) continue;
    if (found != nullptr && !file->is_directory()) {
      const Result<void> explained = check_contents(*file, read(path, *found));
      complaint = explained ? "" : explained.error().message;
      if (!explained) continue;
      inodes_[file] = found->inode;
    }
    // A file that came and went may never show, so a name that stays absent proves nothing.
    if (found != nullptr || std::exchange(name.shows, false)) {
      raise(proven_by_names_, name.bindings[i].begin);
      name.on_global = i;
      name.shows = found != nullptr;
    }
    if (found != nullptr) file->has_shown = true;
    if (found != nullptr && file->is_directory()) check_directory(path, *file, *found);
    return;
  }
  throw Violation(fmt::format("global has got as far as #{}, but at '{}', since #{}, {}", proven,
                              path, name.bindings[first].begin, complaint));
}

Result<void> GlobalCheck::check_contents(File& file, const Contents& contents) {
  Owed owed{.settled_by = proven_besides(&file)};
  for (Tick proven = file.proven;;) {
    owed.ended_before = model_.whole_through(file, proven);
    const Result<Tick> shown = file.history.explain({contents.offset, contents.bytes, true}, owed);
    if (!shown) return shown.error();
    proven = std::max(proven, *shown);
    if (model_.whole_through(file, proven) != owed.ended_before) continue;
    raise(file.proven, proven);
    return {};
  }
}

}  // namespace warren::sim

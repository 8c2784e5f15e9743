#pragma once

#include "model.h"
#include "storage.h"

namespace warren::sim {

// Checks that global changes in the job's order. Whatever it shows of one call proves that the job
// had got that far, so all that was closed or synced before that call must be there too.
class GlobalCheck {
 public:
  GlobalCheck(World& world, Storage& storage, Model& model);

  // Throws a Violation. It is called at each change of global.
  void check();
  // Nothing if the file has no name there.
  const std::string* contents_of(const File& file) const;

 private:
  struct Entry {
    uint64_t inode = 0;
    mode_t mode = 0;
    std::map<std::string, Entry> children;
  };
  struct Contents {
    Offset offset;
    std::string bytes;
    Offset size;
  };

  void scan(const std::string& path, Entry& dir);
  const Contents& read(const std::string& path, const Entry& entry);
  void check_directory(const std::string& path, File& dir, const Entry& found);
  void check_name(const std::string& path, Name& name, const Entry* found);
  Result<void> check_contents(File& file, const Contents& contents);
  Tick proven_besides(const File* file) const;
  void raise(Tick& proven, Tick to);

  World& world_;
  Storage& storage_;
  Model& model_;
  Entry root_;
  std::map<uint64_t, Contents> contents_;  // By inode.
  std::map<const File*, uint64_t> inodes_;
  Tick proven_by_names_ = 0;
  bool has_risen_ = false;
};

}  // namespace warren::sim

#pragma once

#include <sys/stat.h>

#include "history.h"
#include "world.h"

// What the applications have done, and so what they and global may be seen to hold.
namespace warren::sim {

struct File;

// One meaning that a name has had. Applications take turns to change a name, so these are in order.
struct Binding {
  File* file = nullptr;
  Tick begin = 0;
  Tick end = kNever;
};

struct Name {
  File* dir;
  std::string leaf;
  std::vector<Binding> bindings{{nullptr, 0, 0}};
  bool busy = false;     // A call is changing it.
  size_t on_global = 0;  // Global has got at least as far as this binding.
  bool shows = false;    // When global was last checked.

  File* file() const { return bindings.back().file; }
  // Whether a look that began at `since` may find `file`.
  bool may_mean(const File* file, Tick since) const;
};

// Contents that must appear on global in one step: those of a new or a rewritten file.
struct Version {
  Tick begin;
  Duration begun_at;
  Tick whole_through = kNever;  // The first call that may have had it published.
};

// A regular file or a directory.
struct File {
  mode_t mode = 0;  // The group's and others' bits tell files apart, on global too.
  FileId id{};      // Unknown until it is first found.
  bool may_be_gone = false;
  size_t writers = 0;      // At most so many descriptions may have it open for writing.
  bool has_shown = false;  // On global.
  Offset window;           // Where applications write it.

  History history;
  std::vector<Version> versions;
  Tick created = kNever;
  Tick born = kNever;  // When its creation was closed or synced.
  Tick proven = 0;     // The latest change to it that global has shown.

  std::map<std::string, Name> names;

  bool is_directory() const { return S_ISDIR(mode); }
  bool is_tagged(mode_t found) const { return ((found ^ mode) & (S_IFMT | 077)) == 0; }
  Name& name(const std::string& leaf) {
    return names.try_emplace(leaf, Name{this, leaf}).first->second;
  }
  void settle(Tick ended_before, Tick at);
};

class Model {
 public:
  explicit Model(World& world);

  Tick tick() { return ++clock_; }
  File& root() { return files_.front(); }
  std::deque<File>& files() { return files_; }
  File& add_file(mode_t type);

  void begin_version(File& file, Tick begin);
  // A call begins that lets the file show as it is.
  void allow_publishing(File& file, bool collects_writes = true);
  // The same for all files, and for those that are made before it ends.
  // A directory's sync does not collect the writes of other nodes, as a drain does.
  void begin_sweep(bool collects_writes);
  void end_sweep() { --sweeps_; }
  // What must be there if the file shows at all, given that it shows the change at `proven`.
  Tick whole_through(const File& file, Tick proven) const;

  // All that was closed or synced by now must be on global.
  Tick durable_through = 0;
  // The same, once a drain has succeeded, whatever happens before.
  Tick synced_to_stage_through = 0;

 private:
  World& world_;
  Tick clock_ = 0;
  std::deque<File> files_;
  size_t sweeps_ = 0;
};

}  // namespace warren::sim

#pragma once

#include <list>
#include <memory>
#include <vector>

#include "copy.pb.h"
#include "warren/units.h"

namespace warren::copying {

// The pieces of a copy, as its leader knows them.

struct Directory;
// Whatever is still to happen in a directory holds it. When the last hold goes, it is finished.
using Hold = std::shared_ptr<Directory>;

// Held by every part of the source walk, which is over when nothing holds it.
using WalkToken = std::shared_ptr<const bool>;

struct Link {
  Hold directory;
  std::string name;
};

// An entry that is not a directory, and needs something.
struct File {
  std::string name;
  Size size;
  mode_t type = 0;
  msg::Entry::Need need = msg::Entry::COPYING;
  uint64_t version = 0;
  std::vector<Link> links;

  // The bytes that meeting its need will move.
  Size load() const {
    return need == msg::Entry::COPYING || need == msg::Entry::COMPARISON ? size : Size{};
  }
};

struct Directory {
  enum class Fate { finish, leave, remove, remove_as_litter };

  Hold parent;
  msg::Place place;
  Fate fate = Fate::finish;
  bool littered = false;
  std::list<File> waiting;  // Its small files in the backlog.
};

// A file that is copied in chunks.
struct LargeFile {
  Hold directory;
  File file;
  msg::Draft draft;
  std::vector<Range> data;
  Size unfinished;  // Of the chunks or comparisons that are under way.
  bool failed = false;
  bool differs = false;
};

// A task, with what it keeps from finishing.
struct Work {
  std::shared_ptr<msg::Task> task;
  Hold directory;
  std::vector<Hold> linked;
  std::shared_ptr<LargeFile> large;
  WalkToken walk;
  Size weight;
};

// Workers have room for each apart, so that data moves while they wait for names, and the reverse.
enum class Lane { operations, chunks };

inline Lane lane_of(const msg::Task& task) {
  return task.has_span() ? Lane::chunks : Lane::operations;
}

}  // namespace warren::copying

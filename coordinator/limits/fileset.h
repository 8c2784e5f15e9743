#pragma once

#include "coordinator/state/state.h"

namespace warren {

// The part of the job's namespace at and below one directory.
//
// It goes by where a file is now, not by how a node came to know its id. So a guessed id is of no
// use, and what is moved out is gone.
class Fileset {
 public:
  // With no root, it is empty.
  Fileset(const State& state, FileId root) : state_(state), root_(root) {}

  // One of its names is inside, or its last one was.
  bool contains(FileId file) const;
  // What the files that the job has written there hold, the removed but open ones included.
  Size measure() const;

 private:
  bool contains_directory(FileId dir) const;
  bool has_name_inside(FileId file, const Place& place) const;

  const State& state_;
  FileId root_;
};

// The bytes of a file that are not holes. It errs on the high side.
Size space_of(const Inode& inode);

}  // namespace warren

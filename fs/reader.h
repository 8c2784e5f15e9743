#pragma once

#include "open_files.h"

namespace warren {

// The read path: global's bytes, with the staged ones of all nodes laid over them.
class Reader {
 public:
  using ViewPtr = std::shared_ptr<View>;
  // Data moves while it is being looked for, so a miss is a reason to ask again, for a while.
  struct Patience {
    Instant since;
    int attempts = 0;
    int misses_in_place = 0;
  };

  Reader(Scheduler& scheduler, OpenFiles& files, Fragments& fragments, GlobalFiles& global);

  // The parts follow each other, and are short only where the file ends. `for_cache` says that the
  // kernel will keep the pages.
  void read(const OpenFilePtr& file, Range range, bool for_cache, Callback<Slices> done);
  // The file on global, if that alone has the file's bytes and nobody need be asked.
  static std::shared_ptr<BackingFile> plain_source(const OpenFile& file);
  // As lseek with SEEK_DATA or SEEK_HOLE.
  void seek(const OpenFilePtr& file, Offset offset, int whence, const Callback<Offset>& done);
  // Opens the file on global along with the application's open, if the answer to that says where.
  void prepare(const OpenFilePtr& file, const pb::Reply& reply, Callback<void> done);
  // Where the start of the range is.
  void find_view(const OpenFilePtr& file, Range range, Patience patience,
                 const Callback<ViewPtr>& done);

 private:
  struct Reading {
    OpenFilePtr file;
    Range rest;
    Slices slices;
    Patience patience;
    Callback<Slices> done;
  };
  using ReadingPtr = std::shared_ptr<Reading>;

  void make_view(const OpenFilePtr& file, const pb::Reply& reply, Patience patience,
                 const Callback<ViewPtr>& done);
  bool try_again(Patience& patience, const Error& error, bool may_move, Task again);
  void continue_reading(const ReadingPtr& reading);
  void read_part(const ReadingPtr& reading, const ViewPtr& view);
  void seek_in(const OpenFilePtr& file, const ViewPtr& view, Offset offset, int whence,
               const Callback<Offset>& done);

  Scheduler& scheduler_;
  OpenFiles& files_;
  Fragments& fragments_;
  GlobalFiles& global_;
};

}  // namespace warren

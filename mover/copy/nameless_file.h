#pragma once

#include <atomic>

#include "status.h"

namespace warren::copying {

// A new file that has no name yet (O_TMPFILE). Linking it costs much less than creating one name
// and renaming it to another, and a killed copy leaves nothing. But it must be kept open until
// then.
class NamelessFile {
 public:
  // How many may be open at once. Safe on any thread.
  class Budget {
   public:
    Budget();
    int total() const { return total_; }

   private:
    friend NamelessFile;
    int total_;
    std::atomic<int> left_;
  };

  // Nothing if the budget is spent, or the filesystem cannot make one.
  static std::unique_ptr<NamelessFile> create(Budget& budget, const Fd& directory, mode_t mode);
  NamelessFile(Budget& budget, Fd file) : budget_(budget), file_(std::move(file)) {}
  NamelessFile(const NamelessFile&) = delete;
  NamelessFile& operator=(const NamelessFile&) = delete;
  ~NamelessFile() { ++budget_.left_; }

  const Fd& fd() const { return file_; }
  // False if the name is taken.
  bool link(const Fd& directory, const std::string& name) const;

 private:
  Budget& budget_;
  Fd file_;
};

}  // namespace warren::copying

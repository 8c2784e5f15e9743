#pragma once

#include <absl/container/btree_map.h>

#include <string>
#include <vector>

#include "warren/units.h"

namespace warren {

// Copies of the pages of one file that the kernel has cached, kept while other nodes write the file
// too. A mapped page comes back whole, and only by comparing can a node tell its own stores from
// stale bytes that would undo the others'.
class ServedPages {
 public:
  explicit ServedPages(Size page) : page_(page) {}

  // The kernel has read whole pages from `offset` on, and filled the last with zeros.
  void on_read(Offset offset, Bytes data);
  // A write has gone through the kernel's cache, which keeps the pages that it covers.
  void on_write_through(Offset offset, Bytes data);
  // The kernel is writing pages back. Returns the ranges that differ from what it was given.
  std::vector<Range> on_write_back(Offset offset, Bytes data);

  // To save memory: have the kernel drop its pages, then forget the copies from before that began.
  uint64_t start_generation() { return ++generation_; }
  void forget_before(uint64_t generation);
  Size memory() const { return memory_; }

 private:
  struct Copy {
    std::string bytes;  // Empty for a page of zeros.
    uint64_t generation = 0;
  };

  template <class Visit>
  void for_each_page(Offset offset, Bytes data, Visit visit);
  void store(Copy& copy, Size within, Bytes data);
  Copy& copy_of(Offset page);

  Size page_;
  absl::btree_map<Offset, Copy> copies_;
  uint64_t generation_ = 0;
  Size memory_;
};

}  // namespace warren

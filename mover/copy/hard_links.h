#pragma once

#include <absl/container/btree_map.h>
#include <absl/container/flat_hash_set.h>

#include <functional>

#include "work.h"

namespace warren::copying {

// Gathers the names of each source file, so that it is copied once at most. No I/O.
class HardLinks {
 public:
  // Gets each file once, with the further names that the target may lack, and a count of those
  // that it is known to have.
  using Ready = std::function<void(const Hold& directory, File file, size_t links_in_place)>;

  explicit HardLinks(Ready ready) : ready_(std::move(ready)) {}

  // Any entry but a directory.
  void add(const Hold& directory, const msg::Entry& entry);
  // Passes on one of the files that have names outside the source. False if there is none left.
  bool release_one();

 private:
  struct Member {
    Link link;
    uint64_t target_id;
    msg::Entry::Need need;
  };
  struct Group {
    Size size;
    mode_t type;
    uint64_t version;
    std::vector<Member> members;
  };

  void settle(Group group);

  Ready ready_;
  absl::btree_map<uint64_t, Group> groups_;
  absl::flat_hash_set<uint64_t> kept_targets_;
};

}  // namespace warren::copying

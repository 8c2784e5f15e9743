// Random filesystem operations that can be replayed on a job and on a plain directory.
#pragma once

#include <array>
#include <functional>
#include <optional>
#include <random>
#include <string>
#include <vector>

#include "support/files.h"

namespace warren::testing {

// One side of the comparison.
struct Replica {
  std::vector<Path> roots;  // By node. For the plain directory they are all the same.
  bool on_fuse = false;
  std::array<std::optional<File>, 6> open_files;
};

struct Operation {
  std::string text;
  // Returns what the caller could observe, or throws std::system_error.
  std::function<std::string(Replica&)> apply;
};

enum class Repertoire {
  kBasic,     // Files, directories and symbolic links.
  kPortable,  // Also all else that NFS 3 can store.
  kFull,      // Also xattrs, ACLs and allocation.
};

class OperationSource {
 public:
  // Paths are mostly chosen among those that exist in `model`, so that most operations succeed.
  OperationSource(uint64_t seed, Repertoire repertoire, const Replica& model);

  Operation next();
  // Reads back the path that the last operation named, from any node.
  Operation inspect();
  off_t below(off_t limit);

 private:
  struct Place {
    off_t node = 0;
    Path path;

    [[nodiscard]] Path in(const Replica& replica) const { return replica.roots[node] / path; }
    [[nodiscard]] std::string text() const;
  };
  struct Span {
    off_t offset = 0;
    off_t size = 0;

    [[nodiscard]] std::string text() const;
  };

  Place any_place();
  Place existing_place(std::optional<fs::file_type> type = fs::file_type::regular);
  Span any_span();
  // Applies `action` to an open file, or opens one if the chosen slot is empty.
  Operation on_open_file(const std::string& text,
                         const std::function<std::string(const File&)>& action);
  Operation open_in(off_t slot);

  Operation close_file();
  Operation write_bytes();
  Operation read_bytes();
  Operation stat_open_file();
  Operation truncate_open_file();
  Operation sync_file();
  Operation rewrite_file();
  Operation truncate_path();
  Operation make_directory();
  Operation make_symlink();
  Operation remove_name();
  Operation rename_path();
  Operation list_directory();
  Operation change_mode();

  Operation make_hard_link();
  Operation make_fifo();
  Operation change_owner();
  Operation change_time();
  Operation copy_range();
  Operation read_sparsely();
  Operation store_to_mapping();
  Operation lock_range();
  Operation lock_file();

  Operation change_xattr();
  Operation change_acl();
  Operation allocate();

  std::mt19937_64 random_;
  Repertoire repertoire_;
  const Replica& model_;
  Path last_path_ = "a";
};

}  // namespace warren::testing

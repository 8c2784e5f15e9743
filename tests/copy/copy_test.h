// What the tests of `warren cp` and `warren sync` share.
#pragma once

#include <list>
#include <nlohmann/json.hpp>

#include "support/fixtures.h"

namespace warren::testing {

using Json = nlohmann::json;

// Commands run in global, which starts with an empty directory `src`. In the guest that is NFS.
class CopyTest : public JobTest {
 protected:
  CopyTest() { fs::create_directory(at("src")); }

  [[nodiscard]] Path at(const Path& path) const { return global() / path; }
  void script(const std::string& text) const { shell(global(), text); }

  [[nodiscard]] Command command(const Arguments& arguments, int host = 0) const;
  [[nodiscard]] Outcome warren(const Arguments& arguments) const { return run(command(arguments)); }
  // Returns the summary of a command that must succeed.
  Json copy(const Arguments& arguments) const;  // NOLINT(*-use-nodiscard)
  // Gives global to nobody, and runs a copy of the program as that user.
  [[nodiscard]] Outcome as_nobody(const Arguments& arguments) const;

  // One of the tasks of a step of Slurm, each on a host of its own.
  [[nodiscard]] Command task(int rank, int tasks, const Arguments& arguments) const;
  [[nodiscard]] std::list<Process> start_tasks(int tasks, const Arguments& arguments) const;

  // As rsync sees it, by checksum, with every attribute and no extra file.
  [[nodiscard]] Verdict mirrors(const Path& source = "src", const Path& target = "dst") const;
  // The command fails, says `why`, and changes nothing.
  void expect_refusal(const Arguments& arguments, std::string_view why) const;
  [[nodiscard]] ino_t inode(const Path& path) const { return status_of(at(path)).st_ino; }
  // Of the regular files under a directory that have their own names.
  [[nodiscard]] std::map<Path, ino_t> finished_files(const Path& directory) const;
};

struct TreeShape {
  int entries = 150;
  bool xattrs = true;
  bool acls = true;
};
// Adds odd names, deep paths, links, holes and files of several chunks. On a tree that it has made,
// it also changes, replaces and removes entries.
void grow_random_tree(const Path& root, uint64_t seed, TreeShape shape = {});

}  // namespace warren::testing

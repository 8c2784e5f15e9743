#pragma once

#include <absl/container/flat_hash_map.h>

#include "copy.pb.h"
#include "warren/copy.h"

namespace warren::copying {

// A source directory and the directory that receives its entries.
struct Root {
  Path source;
  Path target;
  std::string new_name;           // For the one file that is chosen, if it gets another name.
  bool takes_attributes = false;  // The target stands for the source, rather than just holding it.
  // By directory under the root, the only names to copy. One that is absent is copied whole.
  absl::flat_hash_map<std::string, std::string> chosen;
};

// What goes where. Every process of a team makes its own, and they must agree.
struct Plan {
  CopyOptions options;
  std::vector<Root> roots;
  Path home;        // The destination if it is a directory already, and otherwise its parent.
  Path resume_log;  // Empty if the copy needs none.
  uint64_t fingerprint = 0;

  bool follows_links() const { return options.symlinks == CopyOptions::Symlinks::follow; }
  // For messages.
  std::string source_path(const msg::Place& directory, std::string_view name = {}) const;
  std::string target_path(const msg::Place& directory, std::string_view name = {}) const;
  std::string target_name(const msg::Place& directory, std::string_view name) const;
  // Stands for the options that decide what a copied file is like.
  uint64_t style() const;
};

// Applies the destination rules, and throws Failure for what must be refused. Writes nothing.
Plan make_plan(const std::vector<Path>& sources, const Path& destination, CopyOptions options);

}  // namespace warren::copying

// Reading NearNodeFlash's #DW directives. Pure logic: the text is a user's, and is only ever data.
#pragma once

#include <string>
#include <vector>

#include "warren/posix.h"

namespace warren {

// One directive, not yet understood.
struct DirectiveLine {
  std::string where;  // For messages: "\"job.sh\", line 3".
  std::string text;   // Its words after #DW.
};
using DirectiveLines = std::vector<DirectiveLine>;

// Only this much of a script is looked at, and its header must end within it.
constexpr Size kLongestHeader = 1_MiB;

// The directives in the comments before a script's first command.
DirectiveLines directives_in_script(std::string_view script, const std::string& name);
// As `--dw` takes them: a new line or the word #DW starts the next.
DirectiveLines directives_in_option(std::string_view text);

// A `jobdw`.
struct ScratchRequest {
  std::string name;
  std::string type;
  Size capacity;

  bool is_shared() const { return type == "lustre"; }
};

// A `copy_in` or a `copy_out`.
struct Transfer {
  DirectiveLine line;
  bool outward = false;
  std::string scratch;
  std::string inside;   // What follows $DW_JOB_name: nothing, or a path that starts with a slash.
  std::string outside;  // Absolute. A trailing slash counts in both.
  Path on_global;       // `outside`, relative to global.
};

struct Directives {
  DirectiveLines lines;
  std::vector<ScratchRequest> scratches;
  std::vector<Transfer> transfers;

  // Throws for the first that is wrong or not supported, naming its line.
  static Directives parse(DirectiveLines lines);
  // Finds each copy's place inside one of these spellings of global, or throws.
  void locate_on(const std::vector<Path>& global);
};

// "my_fs" for "my-fs".
std::string as_variable(std::string_view scratch);

// What a copy's source becomes: the path of the file, or of the directory that gets its contents.
struct CopyPlacement {
  bool source_is_directory = false;
  std::string source_name;  // Empty for a scratch's root, and after a trailing slash.
  std::string destination;
  bool destination_is_directory = false;
  std::string index;  // The node's directory, for a copy out of a per-node scratch.

  Path target() const;
};

}  // namespace warren

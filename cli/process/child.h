#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "warren/posix.h"

namespace warren {

using Words = std::vector<std::string>;

// A coordinator or a node that `warren run` supervises. See Daemon for the other side.
class Child {
 public:
  // The child finds global through the descriptor, so a mount that covers it does no harm.
  Child(Words arguments, const Fd& global);

  // Returns what it says once it is ready. Throws its error if it ends first.
  std::string await_ready();
  // Starts it again if a signal has killed it, and returns whether it did. Throws if it has ended
  // of itself, or keeps dying.
  bool revive();
  // For later starts.
  void set_option(const std::string& name, const std::string& value);
  // Asks it to end, and waits. Throws its error.
  void stop();

 private:
  void start();
  std::string receive() const;
  [[noreturn]] void fail_with(const std::string& last_words);

  Words arguments_;
  const Fd& global_;
  pid_t pid_ = 0;
  Fd socket_;
  int quick_deaths_ = 0;
  Instant started_;
};

struct ProgramOutcome {
  bool succeeded = false;
  std::string output;  // Both streams.
};
ProgramOutcome run_program(const Words& command);

struct StartedCommand {
  pid_t pid = 0;
  Fd lifeline;  // A pipe that it holds open, as do the processes that inherit its descriptors.

  bool has_processes_left() const;
};
// Starts the user's command with this process's signals unblocked.
StartedCommand start_command(const Words& command, const Path& directory);

}  // namespace warren

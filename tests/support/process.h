// Child processes with captured output and bounded waits.
#pragma once

#include <sys/types.h>

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "support/compare.h"
#include "support/files.h"
#include "support/wait.h"

namespace warren::testing {

using Arguments = std::vector<std::string>;
Arguments operator+(Arguments first, const Arguments& rest);

struct Command {
  Arguments arguments;
  Path directory;                 // Empty: the test's own.
  std::function<void()> prepare;  // Runs in the child, before the program.
};

struct Outcome {
  int status = 0;  // As a shell gives it: 128 + N after signal N.
  std::string out;
  std::string err;
};

inline constexpr int kSignalled = 128;

Verdict exited_with(const Outcome& outcome, int status);
inline Verdict succeeded(const Outcome& outcome) { return exited_with(outcome, 0); }

// A child inherits none of the test's descriptors. It is killed on destruction.
class Process {
 public:
  explicit Process(const Command& command);
  // Runs `body` in a forked copy of the test, which exits with 1 if it throws.
  explicit Process(const std::function<void()>& body);
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  // Call once, before the test opens any file.
  static void start_launcher();

  [[nodiscard]] pid_t pid() const { return pid_; }
  [[nodiscard]] bool running();
  [[nodiscard]] std::string out() const;
  [[nodiscard]] std::string err() const;

  void signal(int number);
  Outcome wait(Seconds limit = patience());
  Outcome stop(int signal_number);
  void await_output(std::string_view text);
  void await_blocked_in(long system_call);

 private:
  Path out_;
  Path err_;
  pid_t pid_;
  std::optional<int> status_;
};

Outcome run(const Command& command, Seconds limit = patience());
// Returns the standard output; throws unless the command succeeds.
std::string must_run(const Command& command, Seconds limit = patience());
std::string shell(const Path& directory, const std::string& script);

// For the body of a Process.
void announce(std::string_view text);
[[noreturn]] void wait_to_be_killed();
inline constexpr uid_t kNobody = 65534;
void become_nobody();

// Every live process that this one started, directly or not.
std::vector<pid_t> descendants();
void kill_descendants();

// A number from a file in the format of /proc/PID/status.
int64_t status_field(const Path& file, std::string_view name);
Path proc_directory(pid_t pid);

}  // namespace warren::testing

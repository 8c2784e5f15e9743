// What the tests of faults share.
#pragma once

#include <fmt/core.h>

#include <csignal>

#include "support/fixtures.h"
#include "support/interleave.h"

namespace warren::testing {

// A failure that warren reported itself, with each of `parts` on stderr.
Verdict failed_naming(const Outcome& outcome, const Names& parts);
// Whether some one of `messages` has `part` in it.
Verdict mentions(const Names& messages, std::string_view part);
// The errno that `work` throws, or 0.
int error_from(const std::function<void()>& work);

// The line that `warren recover` prints for `size` lost bytes.
std::string lost_line(std::string_view path, off_t offset, off_t size, int node);
// `warren recover` with the stages of `nodes`.
Command recover_command(const Job& job, const std::vector<int>& nodes, const Arguments& options);
// Runs the last `warren recover` command in `text`, as a user would paste it into a shell.
Outcome follow_advice(const std::string& text);

// Stops a process without closing its sockets, and returns once all its threads stand still.
void freeze(Process& process);
// Mounts a tmpfs, which needs root. The sandbox unmounts it.
Path mount_tmpfs(const Path& directory, const std::string& options);

// Every node writes a share of each page.
inline constexpr Records kContested = {.size = 1001, .count = 300};

class FaultTest : public JobTest {
 protected:
  // Gives the nodes small stages, which are quick to set up, unless `options` has a capacity.
  Job& prepare(JobOptions options = {});
  void start(JobOptions options = {}) { prepare(std::move(options)).start(); }
  // Returns once every node has a partner.
  void start_with_partners(JobOptions options = {});
  // Waits until the node has one.
  int partner_of(int node);

  // Changes of every kind, from three nodes, to new files and to ones already on global. Returns
  // what the job then sees.
  Tree change_everything();
  // Whether global holds just that.
  [[nodiscard]] Verdict global_is(const Tree& tree) const;

  [[nodiscard]] Outcome try_drain(int node = 0);
  void declare_dead(int node, int through = 0);
  // Looks once a second, which is cheap enough for many tests to do at once.
  Status await_status(std::string_view what, const std::function<bool(const Status&)>& wanted);
  void await_state(int node, std::string_view state);
  void await_drain_under_way();
  // With every stage and the coordinator's state.
  [[nodiscard]] Outcome recover(const Arguments& options = {});

  // Where a file of the job goes when it cannot have its own name.
  [[nodiscard]] std::string other_name(const std::string& name);
  [[nodiscard]] Path stage_files(int node);
  [[nodiscard]] Path local_journal();
  [[nodiscard]] Path global_journal();
  void await_journal_on_global();
  // Global with the job's directory, the stages and the state.
  [[nodiscard]] Tree everything_stored();

  // `warren run` of a bash script, as job `run-job`, in the sandbox. $WARREN is the program.
  [[nodiscard]] Command run_script(const Arguments& options, const std::string& script) const;
  [[nodiscard]] Path run_stage() const { return sandbox().make_directory("run-stage"); }
};

}  // namespace warren::testing

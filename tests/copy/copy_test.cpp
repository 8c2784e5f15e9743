#include "copy_test.h"

#include <fmt/format.h>

namespace warren::testing {

Command CopyTest::command(const Arguments& arguments, int host) const {
  return {warren_command(arguments).arguments, sandbox().global_on(host)};
}

Json CopyTest::copy(const Arguments& arguments) const {
  return Json::parse(must_run(command(Arguments{arguments[0], "--json"} +
                                      Arguments(arguments.begin() + 1, arguments.end()))));
}

Outcome CopyTest::as_nobody(const Arguments& arguments) const {
  Command unprivileged = command(arguments);
  const Path program = sandbox().root() / "warren";
  fs::copy_file(unprivileged.arguments[0], program, fs::copy_options::skip_existing);
  unprivileged.arguments[0] = program;
  for (const Path& directory : {scratch_root(), sandbox().root()}) {
    fs::permissions(directory, fs::perms::others_exec, fs::perm_options::add);
  }
  checked(chown(global().c_str(), kNobody, kNobody), "chown");
  unprivileged.prepare = become_nobody;
  return run(unprivileged);
}

Command CopyTest::task(int rank, int tasks, const Arguments& arguments) const {
  Command launched = command(arguments, rank);
  launched.arguments = Arguments{"env",
                                 "SLURM_JOB_ID=7",
                                 "SLURM_STEP_ID=0",
                                 "SLURM_STEP_NUM_NODES=1",
                                 fmt::format("SLURM_PROCID={}", rank),
                                 fmt::format("SLURM_STEP_NUM_TASKS={}", tasks)} +
                       launched.arguments;
  return launched;
}

std::list<Process> CopyTest::start_tasks(int tasks, const Arguments& arguments) const {
  std::list<Process> processes;
  for (int rank = 0; rank < tasks; ++rank) processes.emplace_back(task(rank, tasks, arguments));
  return processes;
}

Verdict CopyTest::mirrors(const Path& source, const Path& target) const {
  const std::string differences = must_run({{"rsync", "-aHAXcn", "--delete", "--itemize-changes",
                                             "--modify-window=-1", at(source) / "", at(target)}});
  return differences.empty() ? ::testing::AssertionSuccess()
                             : ::testing::AssertionFailure() << differences;
}

void CopyTest::expect_refusal(const Arguments& arguments, std::string_view why) const {
  SCOPED_TRACE(fmt::format("warren {}", fmt::join(arguments, " ")));
  const Tree before = snapshot(global());
  const Outcome outcome = warren(arguments);
  EXPECT_TRUE(exited_with(outcome, 1));
  EXPECT_TRUE(contains(outcome.err, why));
  EXPECT_TRUE(same_tree(snapshot(global()), before));
}

std::map<Path, ino_t> CopyTest::finished_files(const Path& directory) const {
  std::map<Path, ino_t> files;
  if (!present(at(directory))) return files;
  for (fs::recursive_directory_iterator entry(at(directory)); entry != end(entry); ++entry) {
    if (entry->path().filename().native().starts_with(".warren-")) {
      entry.disable_recursion_pending();
    } else if (!entry->is_symlink() && entry->is_regular_file()) {
      files[entry->path().lexically_relative(at(directory))] = status_of(*entry).st_ino;
    }
  }
  return files;
}

}  // namespace warren::testing

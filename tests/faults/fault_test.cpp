#include "faults/fault_test.h"

#include <fmt/format.h>
#include <sys/mount.h>

#include <algorithm>
#include <cstdlib>
#include <numeric>

namespace warren::testing {
namespace {

// STAGE/USER/JOB, and likewise in the state directory.
Path job_files(const Path& base, const std::string& job) { return base / list(base).at(0) / job; }

}  // namespace

Verdict failed_naming(const Outcome& outcome, const Names& parts) {
  if (Verdict failed = exited_with(outcome, 1); !failed) return failed;
  for (const auto& part : parts) {
    if (Verdict named = contains(outcome.err, part); !named) return named;
  }
  return ::testing::AssertionSuccess();
}

Verdict mentions(const Names& messages, std::string_view part) {
  return contains(fmt::to_string(fmt::join(messages, "\n")), part);
}

int error_from(const std::function<void()>& work) {
  try {
    work();
    return 0;
  } catch (const std::system_error& error) {
    return error.code().value();
  }
}

std::string lost_line(std::string_view path, off_t offset, off_t size, int node) {
  return fmt::format("lost: \"{}\" bytes {}-{} (node \"{}\")\n", path, offset, offset + size - 1,
                     node_name(node));
}

Command recover_command(const Job& job, const std::vector<int>& nodes, const Arguments& options) {
  const Path global = job.directory_on_global().parent_path().parent_path();
  Arguments arguments = {"recover", "--global", global, "--job", job.id()};
  for (const int node : nodes) arguments = arguments + Arguments{"--stage", job.stage(node)};
  return warren_command(arguments + options);
}

Outcome follow_advice(const std::string& text) {
  const size_t begin = text.rfind("recover --global");
  if (begin == std::string::npos) throw std::runtime_error("no recover command in: " + text);
  const std::string words = text.substr(begin, text.find('\n', begin) - begin);
  return run({Arguments{"sh", "-c", "\"$0\" " + words} + warren_command({}).arguments});
}

void freeze(Process& process) {
  process.signal(SIGSTOP);
  await("a process to stop", [&] {
    const fs::directory_iterator threads(proc_directory(process.pid()) / "task");
    return std::all_of(begin(threads), end(threads), [](const auto& thread) {
      const auto status = read_if_present(thread.path() / "status");
      return !status || contains(*status, "State:\tT");
    });
  });
}

Path mount_tmpfs(const Path& directory, const std::string& options) {
  checked(mount("small", directory.c_str(), "tmpfs", 0, options.c_str()), "mount tmpfs");
  return directory;
}

Job& FaultTest::prepare(JobOptions options) {
  if (std::ranges::count(options.mount_options, "--capacity") == 0) {
    options.mount_options = options.mount_options + Arguments{"--capacity", "16M"};
  }
  return JobTest::prepare(std::move(options));
}

void FaultTest::start_with_partners(JobOptions options) {
  options.mount_options = options.mount_options + Arguments{"--redundancy", "partner"};
  start(std::move(options));
  for (int node = 0; node < job().nodes(); ++node) partner_of(node);
}

int FaultTest::partner_of(int node) {
  std::string name;
  await("a partner", [&] { return !(name = job().status(node).of(node).partner).empty(); });
  return std::stoi(name.substr(name.find_first_of("0123456789")));
}

Tree FaultTest::change_everything() {
  fs::create_directory(global() / "old");
  for (const char* name : {"patched", "rewritten", "shortened", "moved", "removed"}) {
    write_file(global() / "old" / name, pattern(1, 3 * kPage));
  }
  fs::create_directories(on(0) / "new/deep");
  write_file(on(0) / "new/large", pattern(2, 3 * kMiB));
  patch_file(on(1) / "old/patched", 100, "from one node");
  patch_file(on(2) / "old/patched", 105, "from another");
  write_file(on(2) / "old/rewritten", pattern(3, 5000));
  kContested.write("rdwr", on_every_node(job(), "new/contested"));
  fs::resize_file(on(0) / "old/shortened", 10);
  fs::rename(on(1) / "old/moved", on(1) / "new/deep/moved");
  fs::remove(on(2) / "old/removed");
  write_file(on(1) / "new/empty", "");
  File::create(on(1) / "new/sparse").write_at(kMiB, "after a hole");
  fs::create_hard_link(on(0) / "new/large", on(0) / "new/link");
  fs::permissions(on(2) / "new/sparse", fs::perms::owner_read);
  set_mtime(on(2) / "old/rewritten", kLongAgo);
  fs::rename(on(0) / "new", on(0) / "final");
  fs::create_symlink("final", on(1) / "latest");
  return snapshot(on(0));
}

Verdict FaultTest::global_is(const Tree& tree) const { return same_tree(snapshot(global()), tree); }

Outcome FaultTest::try_drain(int node) { return run(warren_command({"drain", on(node)})); }

void FaultTest::declare_dead(int node, int through) {
  must_run(warren_command({"declare-dead", on(through), node_name(node)}));
}

Status FaultTest::await_status(std::string_view what,
                               const std::function<bool(const Status&)>& wanted) {
  const Process watch(warren_command({"status", on(0), "--json", "--watch"}));
  Status status;
  size_t taken = 0;
  await(what, [&] {
    const std::string lines = watch.out();
    const size_t end = lines.find('\n', taken);
    if (end == std::string::npos) return false;
    status = parse_status(lines.substr(taken, end - taken));
    taken = end + 1;
    return wanted(status);
  });
  return status;
}

void FaultTest::await_state(int node, std::string_view state) {
  await_status(fmt::format("{} to be {}", node_name(node), state),
               [&](const Status& status) { return status.of(node).state == state; });
}

void FaultTest::await_drain_under_way() {
  await("the drain to begin", [&] { return job().status().drained_bytes > 0; });
}

Outcome FaultTest::recover(const Arguments& options) {
  std::vector<int> nodes(job().nodes());
  std::iota(nodes.begin(), nodes.end(), 0);
  return run(recover_command(job(), nodes, Arguments{"--state", job().state()} + options));
}

std::string FaultTest::other_name(const std::string& name) {
  return name + ".warren-" + job().id();
}

Path FaultTest::stage_files(int node) {
  return job_files(job().stage(node), job().id()) / node_name(node);
}

Path FaultTest::local_journal() {
  return job_files(job().state(), job().id()) / ".coordinator/journal";
}

Path FaultTest::global_journal() { return job().directory_on_global() / "journal"; }

void FaultTest::await_journal_on_global() {
  await("the journal's copy on global",
        [&] { return holds(global_journal(), read_file(local_journal())); });
}

Tree FaultTest::everything_stored() {
  std::vector<Path> roots = {global(), job().directory_on_global(), job().state()};
  for (int node = 0; node < job().nodes(); ++node) roots.push_back(job().stage(node));
  Tree all;
  for (const Path& root : roots) {
    for (const auto& [path, description] : snapshot(root)) all[root / path] = description;
  }
  return all;
}

Command FaultTest::run_script(const Arguments& options, const std::string& script) const {
  Command command = warren_command(
      Arguments{"run", "--global", global(), "--job", "run-job", "--stage", run_stage()} + options +
      Arguments{"--", "bash", "-ec", script});
  command.directory = sandbox().root();
  command.prepare = [tmp = sandbox().make_directory("tmp"), warren = command.arguments[0]] {
    setenv("TMPDIR", tmp.c_str(), 1);
    setenv("WARREN", warren.c_str(), 1);
  };
  return command;
}

}  // namespace warren::testing

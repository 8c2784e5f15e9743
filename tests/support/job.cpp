#include "support/job.h"

#include <fmt/core.h>
#include <linux/magic.h>
#include <sys/vfs.h>

#include <csignal>
#include <cstdlib>
#include <iostream>

namespace warren::testing {
namespace {

Path chosen_or(const Path& chosen, const Path& usual) { return chosen.empty() ? usual : chosen; }

bool answers_as_fuse(const Path& path) {
  struct statfs filesystem {};
  return statfs(path.c_str(), &filesystem) == 0 && filesystem.f_type == FUSE_SUPER_MAGIC;
}

// Until it has blocked SIGTERM, which is among the first things that it does, that would kill it.
bool takes_signals(Process& daemon) {
  return !daemon.running() ||
         !contains(read_file(proc_directory(daemon.pid()) / "status"), "SigBlk:\t0000000000000000");
}

}  // namespace

Path built_program(std::string_view name) {
  return fs::read_symlink("/proc/self/exe").replace_filename(name);
}

Command warren_command(const Arguments& arguments) {
  const char* chosen = std::getenv("WARREN_BINARY");
  return {Arguments{chosen == nullptr ? built_program("warren") : fs::absolute(chosen)} +
          arguments};
}

bool is_control_run() { return std::getenv("WARREN_TEST_CONTROL") != nullptr; }

std::string node_name(int node) { return fmt::format("node{}", node); }

Job::Job(const Sandbox& sandbox, JobOptions options)
    : sandbox_(sandbox),
      options_(std::move(options)),
      root_(sandbox.make_directory(options_.id)),
      port_(reservation_.reserve_port()),
      nodes_(options_.nodes),
      mounted_(options_.nodes) {
  if (is_control_run()) return;
  fs::create_directories(state());
  for (int node = 0; node < nodes(); ++node) {
    fs::create_directories(mount(node));
    fs::create_directories(stage(node));
  }
  must_run(warren_command({"keygen", key()}));
}

Path Job::mount(int node) const {
  if (is_control_run() || options_.mount_over_global) return sandbox_.global_on(node);
  return root_ / fmt::format("mount{}", node);
}

Path Job::stage(int node) const {
  return chosen_or(options_.stage, root_ / fmt::format("stage{}", node));
}

Path Job::state() const { return chosen_or(options_.state, root_ / "state"); }

Path Job::directory_on_global() const {
  return chosen_or(options_.global, sandbox_.global()) / kJobDirectory / id();
}

std::string Job::endpoint() const {
  return fmt::format("tcp://{}:{}", options_.coordinator_host, port_);
}

Command Job::host_command(int host, const Arguments& arguments) const {
  const Path global = chosen_or(options_.global, sandbox_.global_on(host));
  Command command = warren_command(
      arguments + Arguments{"--global", global, "--job", options_.id, "--key", key()});
  if (options_.prepare_host) command.prepare = [this, host] { options_.prepare_host(host); };
  return command;
}

Command Job::coordinator_command() const {
  return host_command(nodes(), {"coordinator", "--listen", endpoint(), "--state", state()});
}

Command Job::mount_command(int node) const {
  const Arguments own = options_.options_of_node ? options_.options_of_node(node) : Arguments{};
  return host_command(node, Arguments{"mount", mount(node), "--coordinator", endpoint(), "--node",
                                      node_name(node), "--stage", stage(node)} +
                                options_.mount_options + own);
}

void Job::start() {
  if (is_control_run()) return;
  start_coordinator();
  for (int node = 0; node < nodes(); ++node) start_node(node);
  for (int node = 0; node < nodes(); ++node) await_mount(node);
  if (options_.paused) pause();
}

void Job::start_coordinator() {
  coordinator_ = std::make_unique<Process>(coordinator_command());
  active_ = true;
}

void Job::start_node(int node) {
  nodes_.at(node) = std::make_unique<Process>(mount_command(node));
  mounted_.at(node) = true;
}

void Job::await_mount(int node) {
  await("the mount of " + node_name(node), [&] {
    for (Process* process : {nodes_.at(node).get(), coordinator_.get()}) {
      if (!process->running()) throw std::runtime_error("warren ended early: " + process->err());
    }
    return answers_as_fuse(mount(node));
  });
}

void Job::restart_node(int node) {
  nodes_.at(node)->stop(SIGKILL);
  start_node(node);
  await_mount(node);
}

void Job::destroy_node(int node) {
  nodes_.at(node)->stop(SIGKILL);
  mounted_.at(node) = false;
  for (const auto& stale : mounts_under(mount(node))) detach(stale);
  fs::remove_all(stage(node));
  fs::create_directory(stage(node));
}

void Job::control(const std::string& verb, int node) const {
  if (!is_control_run()) must_run(warren_command({verb, mount(node)}));
}

void Job::unmount(int node) {
  control("unmount", node);
  mounted_.at(node) = false;
  EXPECT_TRUE(succeeded(nodes_.at(node)->wait())) << node_name(node);
}

Status Job::status(int node) const {
  return parse_status(must_run(warren_command({"status", mount(node), "--json"})));
}

void Job::finish() {
  if (!std::exchange(active_, false)) return;
  for (int node = 0; node < nodes(); ++node) {
    if (mounted_[node]) unmount(node);
  }
  await("the coordinator to take signals", [&] { return takes_signals(*coordinator_); });
  EXPECT_TRUE(succeeded(coordinator_->stop(SIGTERM))) << "the coordinator";
  EXPECT_EQ(mounts_under(root_), std::vector<Path>{});
  expect_no_files_left();
}

void Job::expect_no_files_left() const {
  EXPECT_FALSE(present(directory_on_global()));
  EXPECT_TRUE(same_tree(snapshot(state()), {})) << "in the state directory";
  for (int node = 0; node < nodes(); ++node) {
    EXPECT_TRUE(same_tree(snapshot(stage(node)), {})) << "in the stage of " << node_name(node);
  }
}

void Job::kill() {
  if (!std::exchange(active_, false)) return;
  coordinator_->stop(SIGKILL);
  for (const auto& node : nodes_) {
    if (node) node->stop(SIGKILL);
  }
}

void Job::print_logs() const {
  const auto print = [](const std::string& name, const std::unique_ptr<Process>& process) {
    if (!process) return;
    std::cerr << "--- " << name;
    if (!process->running()) std::cerr << " (exit status " << process->wait().status << ')';
    std::cerr << '\n' << process->out() << process->err();
  };
  print("coordinator", coordinator_);
  for (int node = 0; node < nodes(); ++node) print(node_name(node), nodes_[node]);
}

}  // namespace warren::testing

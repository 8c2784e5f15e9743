// A real warren job on this host: a coordinator and several nodes, each a process.
//
// Environment:
//   WARREN_BINARY        the program to test, instead of the one beside the test program
//   WARREN_TEST_CONTROL  start nothing and use global as every mount. A test of POSIX behaviour
//                        that fails this way is itself wrong.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "support/loopback.h"
#include "support/process.h"
#include "support/sandbox.h"

namespace warren::testing {

// A program that was built beside the test program.
Path built_program(std::string_view name);
Command warren_command(const Arguments& arguments);
bool is_control_run();
std::string node_name(int node);

// What `warren status --json` prints.
struct Status {
  struct Node {
    std::string name;
    std::string state;
    int64_t backlog_bytes = 0;
    int64_t drained_bytes = 0;
    std::string partner;  // Empty if it has none.
  };
  struct Stage {
    std::string path;
    int64_t capacity_bytes = 0;
    int64_t used_bytes = 0;
  };
  struct Engine {
    std::string io;
    bool direct = false;
  };

  std::string job;
  std::string node;
  bool paused = false;
  int64_t backlog_bytes = 0;
  int64_t pending_steps = 0;
  int64_t drained_bytes = 0;
  int64_t contested_pages = 0;
  std::vector<std::string> errors;
  std::vector<std::string> conflicts;
  std::vector<Node> nodes;
  Stage stage;
  Engine engine;

  // `nodes` is in the order of joining. A name that was taken over yields its latest bearer.
  [[nodiscard]] const Node& of(int number) const;
};

// Throws unless `json` is one object with all of the fields.
Status parse_status(const std::string& json);

struct JobOptions {
  int nodes = 3;
  Arguments mount_options;
  bool paused = false;
  bool mount_over_global = false;
  // Runs in each process before warren does. The coordinator's host is numbered `nodes`.
  std::function<void(int host)> prepare_host;
  std::string id = "test-job";
  std::function<Arguments(int node)> options_of_node;
  std::string coordinator_host = "127.0.0.1";
  // If set, these replace the usual directories. All nodes are then given the one stage.
  Path global;
  Path stage;
  Path state;
};

// Every call throws if warren fails or hangs.
class Job {
 public:
  // Makes the key and the directories; starts nothing.
  Job(const Sandbox& sandbox, JobOptions options);

  [[nodiscard]] const std::string& id() const { return options_.id; }
  [[nodiscard]] int nodes() const { return options_.nodes; }
  [[nodiscard]] Path mount(int node) const;
  [[nodiscard]] Path stage(int node) const;
  [[nodiscard]] Path state() const;
  [[nodiscard]] Path directory_on_global() const;
  [[nodiscard]] Path key() const { return root_ / "key"; }
  [[nodiscard]] uint16_t port() const { return port_; }
  [[nodiscard]] const LoopbackSocket& port_reservation() const { return reservation_; }
  [[nodiscard]] Command coordinator_command() const;
  [[nodiscard]] Command mount_command(int node) const;

  void start();
  // These also restart a process that has ended, with the same arguments.
  void start_coordinator();
  void start_node(int node);
  void await_mount(int node);
  void restart_node(int node);
  // Kills a node and empties its stage, as when its host is lost.
  void destroy_node(int node);
  Process& coordinator() { return *coordinator_; }
  Process& node(int node) { return *nodes_.at(node); }

  void pause(int node = 0) const { control("pause", node); }
  void resume(int node = 0) const { control("resume", node); }
  void drain(int node = 0) const { control("drain", node); }
  void unmount(int node);
  [[nodiscard]] Status status(int node = 0) const;

  // Ends the job in good order, and fails the test unless that leaves nothing behind.
  void finish();
  // Ends the job with SIGKILL.
  void kill();
  // Fails the test if the job has files left on global, on a stage or in the state directory.
  void expect_no_files_left() const;
  // Adds all that the processes printed to the test's output.
  void print_logs() const;

 private:
  void control(const std::string& verb, int node) const;
  [[nodiscard]] Command host_command(int host, const Arguments& arguments) const;
  [[nodiscard]] std::string endpoint() const;

  const Sandbox& sandbox_;
  JobOptions options_;
  Path root_;
  LoopbackSocket reservation_;
  uint16_t port_;
  bool active_ = false;
  std::unique_ptr<Process> coordinator_;
  std::vector<std::unique_ptr<Process>> nodes_;
  std::vector<bool> mounted_;
};

}  // namespace warren::testing

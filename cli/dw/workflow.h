#pragma once

#include <list>

#include "meeting_place.h"
#include "scratch.h"
#include "warren/private_directory.h"

namespace warren {

// Which host's part of which job. Each step must be given the same.
struct WorkflowPlace {
  Path global;
  std::string job;
  Path stage;
  std::string host;

  // STAGE/USER/JOB.dw/HOST, which holds the host's state and its per-node scratch.
  Path directory() const;
};

struct Variable {
  std::string name;
  std::string value;
};

// One host's part in a job's directives: from setting up and copying in, to copying out and
// tearing down. The last two may happen in another process, and again after a failure.
class Workflow {
 public:
  struct Options {
    unsigned local_nodes = 1;
    std::string listen;  // For a shared scratch. Its port is ignored.
    Task keep_going;     // Called now and then while setting up. May throw.
  };

  // Locks the host's state. Throws EBUSY if another process has.
  explicit Workflow(WorkflowPlace place);
  Workflow(const Workflow&) = delete;
  Workflow& operator=(const Workflow&) = delete;
  // Stops, and keeps the data.
  ~Workflow();

  // If it throws, it leaves nothing behind.
  void set_up(const Directives& directives, const Options& options);
  void supervise();
  // Copies out, unless `discard`. If it throws, the data is kept and the message says where.
  void tear_down(
      bool discard, const Task& keep_going = [] {});

  // Empty if nothing is set up.
  static std::vector<Variable> environment(const WorkflowPlace& place);

 private:
  Scratch::Places places_of(const ScratchRequest& request) const;
  void start(const Directives& directives, const Options& options);
  void start_own(const ScratchRequest& request, const Options& options, const Words& nodes);
  void save_environment(const Directives& directives, size_t nodes) const;
  void stop();
  void copy_out(const Task& keep_going);
  void remove();

  bool has(const char* file) const;
  bool runs_coordinator(const ScratchRequest& request) const;

  WorkflowPlace place_;
  GlobalDir global_;
  PrivateDirectory state_;
  MeetingPlace meeting_;
  std::optional<PrivateDirectory> mounts_;
  std::list<Scratch> scratches_;
};

}  // namespace warren

#pragma once

#include <memory>
#include <string>

#include "warren/event_loop.h"
#include "warren/global.h"
#include "warren/network.h"
#include "warren/nodemaps.h"
#include "warren/recovery.h"

namespace warren {

struct CoordinatorOptions {
  std::string job;
  std::string listen;
  Path state;                  // The journal's local copy goes in STATE/USER/JOB/.coordinator.
  bool accept_damage = false;  // Go on from the good part of a damaged journal.
  Nodemaps nodemaps;
  // Who may change nodemaps, besides root. With nobody named, it is this process's user.
  std::optional<uid_t> nodemap_owner;
};

// The socket on which a coordinator takes `pb::NodemapCommand`s.
Path nodemap_socket(const Path& state, const std::string& user, const std::string& job);

// A running coordinator: its logic, its socket and its journal.
class CoordinatorService {
 public:
  using OpenGlobal = std::function<std::unique_ptr<Global>(const GlobalDir&, const JobPaths&)>;

  // Starts the job or resumes it. Throws, leaving nothing new behind, if it cannot.
  static std::unique_ptr<CoordinatorService> start(EventLoop& loop, Network& network,
                                                   const GlobalDir& global,
                                                   const OpenGlobal& open_global,
                                                   const CoordinatorOptions& options);
  virtual ~CoordinatorService() = default;

  virtual std::string endpoint() const = 0;
  virtual pb::JobStatus status() const = 0;
  // Lifts the job's pause and rate limits.
  virtual void hurry() = 0;
  // Drains, after waiting for all living nodes to leave if `await_nodes`. If none is left in the
  // job, it then removes all traces of it.
  virtual void finish(bool await_nodes, Callback<void> done) = 0;

  // For recovery.
  virtual bool is_working() const = 0;
  // Goes on without a node whose stage is not at hand.
  virtual void set_aside(NodeId node, bool may_return) = 0;
  // If abandoned, the files with losses are published under other names.
  virtual Losses losses(const FindMissing& find_missing, bool abandon) = 0;
  // Calls back when global has the whole journal.
  virtual void save(Callback<void> done) = 0;
};

}  // namespace warren

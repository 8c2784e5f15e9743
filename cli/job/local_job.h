#pragma once

#include "cli/process/job_processes.h"
#include "commands.h"
#include "warren/job_key.h"
#include "warren/private_directory.h"

namespace warren {

// The processes that one `warren run` starts: perhaps the coordinator, and perhaps this host's
// nodes.
class LocalJob {
 public:
  LocalJob(const RunArguments& arguments, const GlobalDir& global);
  LocalJob(const LocalJob&) = delete;
  LocalJob& operator=(const LocalJob&) = delete;
  ~LocalJob();

  // Returns its endpoint.
  std::string start_coordinator(const std::string& listen, const JobKey& key);
  // False if another task has taken on this host's nodes.
  bool claim_host();
  void start_nodes(const std::string& endpoint, const JobKey& key);
  // Lets the host's other tasks begin.
  void offer_mounts() const;
  // The same on every host.
  const std::vector<Path>& mounts() const { return mounts_; }
  bool is_mounted() const;
  // Keeps the host's nodes up until `release_mounts`. False if they are ending.
  bool hold_mounts();
  void release_mounts() { hold_ = {}; }
  // True once no task holds them. None can afterwards.
  bool take_mounts_back();

  // Restarts whatever has been killed.
  void supervise();
  bool has_nodes() const { return processes_.has_nodes(); }
  // A node has been restarted at some time, and so may not be mounted just now.
  bool is_restarting() const { return restarted_; }
  void stop_nodes();
  void stop_coordinator() { processes_.stop_coordinator(); }
  // The command that finishes the drain, should this one fail to.
  std::string recovery_advice() const;

  // The keys and mount points of a `warren run` that has ended before its children.
  static void remove_leftovers(const std::string& job);

 private:
  Path key_file(const JobKey& key);
  NodeOptions options_of_node(size_t index, const std::string& endpoint) const;

  const RunArguments& arguments_;
  std::optional<PrivateDirectory> own_;
  std::optional<PrivateDirectory> host_;
  Path host_dir_;
  std::vector<Path> mounts_;
  Fd hold_;
  bool restarted_ = false;
  JobProcesses processes_;
};

}  // namespace warren

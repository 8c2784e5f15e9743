#pragma once

#include <list>

#include "child.h"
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
  bool has_nodes() const { return !nodes_.empty(); }
  // A node has been restarted at some time, and so may not be mounted just now.
  bool is_restarting() const { return restarted_; }
  void stop_nodes();
  void stop_coordinator();
  // The command that finishes the drain, should this one fail to.
  std::string recovery_advice() const;

 private:
  Path key_file(const JobKey& key);
  Words node_arguments(size_t index, const std::string& endpoint, const Path& key) const;

  const RunArguments& arguments_;
  const GlobalDir& global_;
  std::optional<PrivateDirectory> own_;
  std::optional<PrivateDirectory> host_;
  Path host_dir_;
  std::vector<Path> mounts_;
  Fd hold_;
  bool restarted_ = false;
  std::optional<Child> coordinator_;
  std::list<Child> nodes_;
};

}  // namespace warren

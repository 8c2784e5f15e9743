#include "local_job.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <unistd.h>

#include "launcher.h"
#include "node_client.h"
#include "warren/mounts.h"
#include "warren/text.h"

namespace warren {
namespace {

// Mount points and keys stay on the host even if the stage is shared.
constexpr const char* kHostDir = ".host";

}  // namespace

LocalJob::LocalJob(const RunArguments& arguments, const GlobalDir& global)
    : arguments_(arguments),
      global_(global),
      host_dir_(job_directory_in(default_stage(), arguments.node.job) / kHostDir) {
  for (unsigned i = 0; i < arguments.local_nodes; ++i)
    mounts_.push_back(host_dir_ / fmt::format("mount{}", i));
  if (!arguments.mount.empty()) mounts_[0] = resolve_mountpoint(arguments.mount);
}

LocalJob::~LocalJob() {
  // Something has failed, and its message is the one that counts.
  for (Child& node : nodes_) std::ignore = attempt([&] { node.stop(); });
  std::ignore = attempt([this] { stop_coordinator(); });
  if (host_) {
    for (const Path& mount : mounts_) std::ignore = attempt([&] { clear_stale_mount(mount); });
    // Removing a directory that is still a mount would delete the job's files through it.
    if (std::none_of(mounts_.begin(), mounts_.end(), find_mount)) host_->remove();
  }
  if (own_) own_->remove();
}

Path LocalJob::key_file(const JobKey& key) {
  if (!own_) {
    own_.emplace(default_stage(), arguments_.node.job, fmt::format(".run-{}", random_number()),
                 "TMPDIR");
    key.save(own_->path() / "key");
  }
  return own_->path() / "key";
}

std::string LocalJob::start_coordinator(const std::string& listen, const JobKey& key) {
  coordinator_.emplace(Words{"coordinator", "--job", arguments_.node.job, "--listen", listen,
                             "--key", key_file(key), "--state", arguments_.node.stage},
                       global_.fd());
  std::string endpoint = coordinator_->await_ready();
  coordinator_->set_option("--listen", endpoint);
  return endpoint;
}

bool LocalJob::claim_host() {
  const auto claimed =
      attempt([this] { host_.emplace(default_stage(), arguments_.node.job, kHostDir, "TMPDIR"); });
  // The directory also vanishes when the last task to claim it ends.
  if (!claimed && claimed.error().errnum != EBUSY && claimed.error().errnum != ENOENT)
    claimed.or_throw();
  return host_.has_value();
}

Words LocalJob::node_arguments(size_t index, const std::string& endpoint, const Path& key) const {
  const NodeOptions& node = arguments_.node;
  const Size capacity =
      node.capacity.value_or(std::max(kMinCapacity, default_capacity(node.stage) / mounts_.size()));
  Words words{"mount",
              mounts_[index],
              "--job",
              node.job,
              "--coordinator",
              endpoint,
              "--key",
              key,
              "--node",
              mounts_.size() == 1 && !node.view.per_node()
                  ? host_label()
                  : fmt::format("{}-{}", host_label(), index),
              "--stage",
              node.stage,
              "--capacity",
              std::to_string(capacity.bytes),
              "--drain-rate",
              std::to_string(node.drain_rate.bytes),
              "--fsync",
              node.sync_to_stage ? "stage" : "global"};
  if (node.wants_partner) words.insert(words.end(), {"--redundancy", "partner"});
  if (!node.failure_group.empty())
    words.insert(words.end(), {"--failure-group", node.failure_group});
  if (node.stage_is_shared)
    words.insert(words.end(), {"--stage-scope", *node.stage_is_shared ? "shared" : "local"});
  const auto deadline = node.deadline || index > 0 ? node.deadline : ask_slurm_for_end_time();
  if (deadline) words.insert(words.end(), {"--end-time", std::to_string(raw(*deadline))});
  if (node.view.per_node()) words.insert(words.end(), {"--layout", "per-node"});
  if (node.allow_other) words.emplace_back("--allow-other");
  return words;
}

void LocalJob::start_nodes(const std::string& endpoint, const JobKey& key) {
  for (size_t i = 0; i < mounts_.size(); ++i) {
    if (mounts_[i].parent_path() == host_dir_) ::mkdir(mounts_[i].c_str(), S_IRWXU);
    nodes_.emplace_back(node_arguments(i, endpoint, key_file(key)), global_.fd());
  }
  for (Child& node : nodes_) node.await_ready();
}

void LocalJob::offer_mounts() const { open_file(host_dir_ / "tasks", O_WRONLY | O_CREAT); }

bool LocalJob::is_mounted() const {
  return std::all_of(mounts_.begin(), mounts_.end(), [](const Path& mount) {
    return find_mount(resolve_mountpoint(mount)).has_value();
  });
}

bool LocalJob::hold_mounts() {
  hold_ = Fd(::open((host_dir_ / "tasks").c_str(), O_RDONLY | O_CLOEXEC));
  if (hold_ && (::flock(hold_.get(), LOCK_SH | LOCK_NB) != 0 || !is_mounted())) hold_ = {};
  return static_cast<bool>(hold_);
}

bool LocalJob::take_mounts_back() {
  hold_ = try_lock(host_dir_ / "tasks");
  return static_cast<bool>(hold_);
}

void LocalJob::supervise() {
  if (coordinator_) coordinator_->revive();
  for (Child& node : nodes_) restarted_ = node.revive() || restarted_;
}

void LocalJob::stop_nodes() {
  std::vector<ControlCall> finishing;
  for (const Path& mount : mounts_) {
    // One that has just been restarted is not mounted yet, and ends when it is stopped below.
    std::ignore = attempt([&] { finishing.push_back(NodeClient(mount).begin_finish()); });
  }
  for (const ControlCall& call : finishing) {
    while (!call.wait_for(100ms)) {
      if (coordinator_) coordinator_->revive();
    }
  }
  for (Child& node : nodes_) node.stop();
}

void LocalJob::stop_coordinator() {
  if (coordinator_) coordinator_->stop();
}

std::string LocalJob::recovery_advice() const {
  return recover_command_line(arguments_.global, arguments_.node.job, {arguments_.node.stage});
}

}  // namespace warren

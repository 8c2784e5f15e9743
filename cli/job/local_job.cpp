#include "local_job.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <unistd.h>

#include "cli/control/node_client.h"
#include "cli/launcher.h"
#include "cli/recovery/commands.h"
#include "warren/mounts.h"
#include "warren/text.h"

namespace warren {
namespace {

constexpr const char* kHostDir = ".host";
constexpr const char* kTaskDirPrefix = ".run-";

}  // namespace

LocalJob::LocalJob(const RunArguments& arguments, const GlobalDir& global)
    : arguments_(arguments),
      host_dir_(job_directory_in(host_base(), arguments.node.job) / kHostDir),
      processes_(global.fd()) {
  for (unsigned i = 0; i < arguments.local_nodes; ++i)
    mounts_.push_back(host_dir_ / fmt::format("mount{}", i));
  if (!arguments.mount.empty()) mounts_[0] = resolve_mountpoint(arguments.mount);
}

LocalJob::~LocalJob() {
  // Something has failed, and its message is the one that counts.
  std::ignore = attempt([this] { processes_.stop_nodes(); });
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
    own_.emplace(host_base(), arguments_.node.job, kTaskDirPrefix + std::to_string(random_number()),
                 "TMPDIR");
    key.save(own_->path() / "key");
  }
  return own_->path() / "key";
}

std::string LocalJob::start_coordinator(const std::string& listen, const JobKey& key) {
  const NodeOptions& node = arguments_.node;
  // The coordinator would blame its --state.
  if (node.stage != default_stage())
    PrivateDirectory(node.stage, node.job, ".trial", "--stage").remove();
  return processes_.start_coordinator(node.job, listen, key_file(key), node.stage);
}

bool LocalJob::claim_host() {
  const auto claimed =
      attempt([this] { host_.emplace(host_base(), arguments_.node.job, kHostDir, "TMPDIR"); });
  // The directory also vanishes when the last task to claim it ends.
  if (!claimed && claimed.error().errnum != EBUSY && claimed.error().errnum != ENOENT)
    claimed.or_throw();
  return host_.has_value();
}

NodeOptions LocalJob::options_of_node(size_t index, const std::string& endpoint) const {
  NodeOptions node = arguments_.node;
  node.coordinator = endpoint;
  node.mountpoint = mounts_[index];
  node.name = host_label();
  if (mounts_.size() > 1 || node.view.per_node()) node.name += fmt::format("-{}", index);
  if (!node.capacity)
    node.capacity = std::max(kMinCapacity, default_capacity(node.stage) / mounts_.size());
  if (!node.deadline && index == 0) node.deadline = ask_slurm_for_end_time();
  return node;
}

void LocalJob::start_nodes(const std::string& endpoint, const JobKey& key) {
  for (size_t i = 0; i < mounts_.size(); ++i) {
    if (mounts_[i].parent_path() == host_dir_) ::mkdir(mounts_[i].c_str(), S_IRWXU);
    processes_.start_node(options_of_node(i, endpoint), key_file(key));
  }
  processes_.await_nodes();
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
  processes_.revive_coordinator();
  restarted_ = processes_.revive_nodes() || restarted_;
}

void LocalJob::stop_nodes() {
  std::vector<ControlCall> finishing;
  for (const Path& mount : mounts_) {
    // One that has just been restarted is not mounted yet, and ends when it is stopped below.
    std::ignore = attempt([&] { finishing.push_back(NodeClient(mount).begin_finish()); });
  }
  for (const ControlCall& call : finishing) {
    while (!call.wait_for(100ms)) processes_.revive_coordinator();
  }
  processes_.stop_nodes();
}

void LocalJob::remove_leftovers(const std::string& job) {
  for (const char* prefix : {kHostDir, kTaskDirPrefix})
    remove_abandoned_directories(host_base(), job, prefix);
}

std::string LocalJob::recovery_advice() const {
  return recover_command_line(arguments_.global, arguments_.node.job, {arguments_.node.stage});
}

}  // namespace warren

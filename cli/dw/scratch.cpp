#include "scratch.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/wait.h>

#include "warren/node_service.h"
#include "warren/private_directory.h"
#include "warren/text.h"

namespace warren {
namespace {

// In front of a backing on the same disk, a stage only has to keep the drain busy.
constexpr Size kLocalBuffer = 256_MiB;

std::vector<Path> entries_of(const Path& directory) {
  std::error_code none;
  return {std::filesystem::directory_iterator(directory, none), {}};
}

}  // namespace

Scratch::Scratch(ScratchRequest request, Places places)
    : request_(std::move(request)),
      places_(std::move(places)),
      backing_(places_.backing),
      processes_(backing_.fd()) {}

std::string Scratch::start_coordinator(const std::string& listen, const Path& key) {
  return processes_.start_coordinator(request_.name, listen, key, places_.stage);
}

void Scratch::start_nodes(const std::string& endpoint, const Path& key, const Words& names) {
  const bool shared = request_.is_shared();
  const Size buffer = std::min({request_.capacity, shared ? request_.capacity : kLocalBuffer,
                                default_capacity(places_.stage) / (2 * names.size())});
  NodeOptions node{.job = request_.name,
                   .coordinator = endpoint,
                   .stage = places_.stage,
                   .capacity = std::max(buffer, kMinCapacity)};
  node.view.set_per_node(!shared);
  node.view.set_quota(request_.capacity.bytes);
  for (const std::string& name : std::span(names).first(shared ? 1 : names.size())) {
    mounts_.push_back(places_.mounts / fmt::format("mount{}-{}", mounts_.size(), request_.name));
    make_private_directory(mounts_.back());
    node.name = name;
    node.mountpoint = mounts_.back();
    processes_.start_node(node, key);
  }
  processes_.await_nodes();
}

void Scratch::supervise() {
  processes_.revive_coordinator();
  processes_.revive_nodes();
}

void Scratch::await_end_of_all(const Path& stage) {
  for (const Path& job : entries_of(stage / user_name())) {
    for (const Path& process : entries_of(job)) await_unlocked(process / "lock");
  }
}

void Scratch::finish_drain(const std::string& name, const Places& places, bool had_coordinator) {
  const Path stages = job_directory_in(places.stage, name);
  std::error_code none;
  if (entries_of(stages).empty() &&
      !(had_coordinator && exists(places.backing / JobPaths(name).journal(), none))) {
    return;
  }
  const pid_t recovery = start_command({std::filesystem::read_symlink("/proc/self/exe"), "recover",
                                        "--config", "/dev/null", "--global", places.backing,
                                        "--job", name, "--stage", places.stage},
                                       {})
                             .pid;
  int status = 0;
  if (::waitpid(recovery, &status, 0) != recovery || status != 0)
    fail(EIO, fmt::format("not all of the scratch {} could be recovered", name));
}

void await_unlocked(const Path& lock) {
  const Fd file(::open(lock.c_str(), O_RDONLY | O_CLOEXEC));
  if (file) check(::flock(file.get(), LOCK_SH), "cannot lock " + quote(lock.native()));
}

}  // namespace warren

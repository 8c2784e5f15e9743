#pragma once

#include "co.h"
#include "fs/node.h"
#include "storage.h"
#include "wires.h"

namespace warren::sim {

// What a call gets when its node dies. It may or may not have taken effect.
constexpr int kNodeDied = ENOTCONN;

// Runs the real node, stage and mover, and starts them again when they die.
class NodeHost {
 public:
  using Incarnation = uint64_t;

  NodeHost(World& world, Wires& wires, Storage& storage, Host& host, std::string name, Path stage);
  NodeHost(const NodeHost&) = delete;
  NodeHost& operator=(const NodeHost&) = delete;
  ~NodeHost();

  const std::string& name() const { return name_; }
  Process& process() const { return *process_; }
  Incarnation incarnation() const { return incarnation_; }
  bool is_mounted() const { return mounted_; }
  Co<> mounted();
  Stage& stage() const;
  const Path& stage_directory() const { return stage_; }

  // A FUSE request: `start` gets the node and a callback, on the node's thread.
  template <class T, class Start>
  Co<Result<T>> call(Incarnation incarnation, Start start) {
    Result<T> result = Error{kNodeDied};
    if (world_.had_power_cut) co_await std::suspend_always();
    if (incarnation != incarnation_ || !mounted_) co_return result;
    const uint64_t id = ++last_call_;
    const Callback<T> reply = [this, id, &result](Result<T> outcome) {
      const auto caller = callers_.extract(id);
      expect(!caller.empty(), "a call was answered twice");
      result = std::move(outcome);
      world_.after(0s, caller.mapped());
    };
    co_await Suspend([&](Task resume) {
      callers_[id] = std::move(resume);
      process_->soon([&] { start(node(), reply); });
    });
    co_return result;
  }

  // The kernel lets one call at a time change a file's data or size.
  Co<> lock_inode(FileId file);
  void unlock_inode(FileId file);

  void crash(Duration downtime);
  // For good, and its stage with it.
  void destroy();
  // Also damages some of the writes that were not synced.
  void cut_power(Duration downtime);

  void check_capacity() const;

  Task on_crash;

 private:
  class Life;

  void start();
  void kill();
  Node& node() const;

  World& world_;
  Wires& wires_;
  Storage& storage_;
  Host& host_;
  std::string name_;
  Path stage_;
  uint64_t stage_identity_;
  Incarnation incarnation_ = 0;
  Process* process_ = nullptr;
  std::unique_ptr<Life> life_;
  bool mounted_ = false;
  Waiters changes_;
  std::map<uint64_t, Task> callers_;
  uint64_t last_call_ = 0;
  std::set<FileId> locked_inodes_;
  Address synced_end_{};
};

}  // namespace warren::sim

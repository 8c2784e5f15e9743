#include "coordinator_host.h"

#include "coordinator/state/journal_files.h"
#include "same_state.h"

namespace warren::sim {
namespace {

constexpr uint64_t kJobNonce = 0x5eed;
constexpr Duration kBootTime = 24h * 365 * 31;

}  // namespace

// One process. It stands between the coordinator and its real journal and global.
class CoordinatorHost::Life final : private Journal, private Global {
 public:
  explicit Life(CoordinatorHost& host)
      : process(host.world_.start_process(host.host_)),
        host_(host),
        world_(host.world_),
        storage_(host.storage_),
        files_(process, host.journal_, journal_on_global()),
        global_(open_global(storage_.dir, storage_.paths)),
        network_(host.wires_.attach(process)) {}

  void start() {
    Replayed replayed = load_journal(host_.journal_, journal_on_global());
    position_ = replayed.position;
    const Coordinator::Options options{
        "job", process.host().name, Stamp{kBootTime + process.now().time_since_epoch()}, kJobNonce};
    coordinator.emplace(process, static_cast<Journal&>(*this), std::move(replayed),
                        static_cast<Global&>(*this), options,
                        [this](const std::string& route, std::string message) {
                          if (listener_) listener_->send(route, std::move(message));
                        });
    coordinator->make_durable([this](const Result<void>& durable) {
      if (!process.is_alive()) return;
      if (!durable) return host_.crash(1s);
      listener_ = network_->listen(kCoordinatorEndpoint, [this](const auto& route, Bytes message) {
        coordinator->receive(route, message);
      });
    });
  }

  void check_journal() const {
    const State& live = coordinator->state();
    expect_same_state(live, replay(read_file(host_.journal_)).state, "replaying the journal");
    expect_same_state(live, replay(encode_snapshot(live, position_)).state, "loading a snapshot");
  }

  void lose_unsynced_tail() {
    if (unsynced_.empty() || world_.random.percent(30)) return;
    world_.lost_journal_tail = true;
    // The record there is torn. Its length would tell inode numbers, which differ between runs.
    std::filesystem::resize_file(host_.journal_, world_.random.pick(unsynced_) + 5);
  }

  Process& process;
  std::optional<Coordinator> coordinator;

 private:
  Path journal_on_global() const { return storage_.dir.locate(storage_.paths.journal()).path; }

  bool append(std::string bytes) override {
    if (!host_.survives_durable_step(process)) return false;
    trace_record(bytes);
    ++position_;
    unsynced_.push_back(std::exchange(local_size_, local_size_ + bytes.size()));
    const bool safe = files_.append(std::move(bytes));
    if (world_.random.below(150) == 0) check_journal();
    // The ledger would wait for megabytes of events.
    if (world_.random.percent(world_.plan.snapshot_percent)) {
      replace(encode_snapshot(coordinator->state(), position_));
    }
    return host_.survives_durable_step(process) && safe && world_.now() >= host_.disk_full_until_;
  }

  void replace(std::string bytes) override {
    if (!process.is_alive()) return;
    unsynced_.clear();
    local_size_ = bytes.size();
    files_.replace(std::move(bytes));
  }

  void make_durable(Callback<void> done) override {
    if (!storage_.refuses()) return files_.make_durable(std::move(done));
    process.after(world_.disk_delay(), [done = std::move(done)] { done(Storage::refusal()); });
  }

  void sync_locally(Callback<void> done) override {
    unsynced_.clear();
    files_.sync_locally(std::move(done));
  }

  void trace_record(Bytes bytes) const {
    constexpr size_t kFrame = 12;
    pb::Record record;
    if (!world_.is_tracing() ||
        !record.ParseFromString(std::string(as_text(bytes.subspan(kFrame))))) {
      return;
    }
    for (const pb::Event& event : record.events()) world_.trace_message("journal", event);
  }

  const JobPaths& paths() const override { return global_->paths(); }
  const Capabilities& capabilities() const override { return global_->capabilities(); }
  pb::Xattrs xattrs(const Target& file) override { return global_->xattrs(file); }
  pb::Listing list(const std::string& path) override { return global_->list(path); }
  void try_out(const pb::Made& sample) override { global_->try_out(sample); }

  // Real times would make one run differ from the next.
  std::optional<Finding> examine(const std::string& path) override {
    std::optional<Finding> finding = global_->examine(path);
    if (!finding) return finding;
    finding->status.attr.clear_atime();
    finding->status.attr.clear_mtime();
    finding->status.attr.clear_ctime();
    return finding;
  }

  // One action at a time, while the rest of the world goes on.
  BatchResult publish(const Batch& batch) override {
    if (world_.plan.bug == PlantedBug::publishing_out_of_order) return publish_backwards(batch);
    BatchResult result;
    for (const Action& action : batch.actions) {
      if (!host_.survives_durable_step(process)) return {};
      BatchResult one = storage_.refuses() ? BatchResult{{}, Storage::refusal()} : apply(action);
      result.error = one.error;
      if (one.error) break;
      result.published.push_back(one.published.at(0));
      world_.run_for(world_.disk_delay());
      if (world_.random.percent(3)) break;  // The publisher's time for a batch is up.
    }
    if (!host_.survives_durable_step(process)) return {};
    if (storage_.refuses()) return {{}, Storage::refusal()};
    const BatchResult settled = global_->publish({{}, batch.directory_times, batch.garbage});
    storage_.on_publish();
    return settled.error ? settled : result;
  }

  BatchResult publish_backwards(const Batch& batch) {
    BatchResult result;
    for (auto action = batch.actions.rbegin(); action != batch.actions.rend(); ++action) {
      result.published.insert(result.published.begin(), apply(*action).published.at(0));
    }
    global_->publish({{}, batch.directory_times, batch.garbage});
    return result;
  }

  BatchResult apply(const Action& action) {
    world_.trace("publishes step {}: '{}' -> '{}'{}", action.step.id(), action.file.path,
                 action.destination, action.may_repeat ? ", perhaps again" : "");
    BatchResult result = global_->publish({{action}});
    expect(!result.error, "publishing failed: {}", result.error.value_or(Error{}).message);
    expect(result.published.at(0).conflict().empty(), "there is no outsider, but {}",
           result.published.at(0).conflict());
    storage_.on_publish();
    return result;
  }

  CoordinatorHost& host_;
  World& world_;
  Storage& storage_;
  JournalFiles files_;
  std::unique_ptr<Global> global_;
  std::unique_ptr<Network> network_;
  std::unique_ptr<Listener> listener_;
  uint64_t position_ = 0;
  size_t local_size_ = 0;
  std::vector<size_t> unsynced_;  // Where those records of the local journal begin.
};

CoordinatorHost::CoordinatorHost(World& world, Wires& wires, Storage& storage, Path journal)
    : world_(world),
      wires_(wires),
      storage_(storage),
      host_(world.add_host("head")),
      journal_(std::move(journal)) {
  start();
}

CoordinatorHost::~CoordinatorHost() = default;

Process& CoordinatorHost::process() const { return lives_.back()->process; }
Coordinator& CoordinatorHost::coordinator() const { return *lives_.back()->coordinator; }
void CoordinatorHost::check_journal() const { lives_.back()->check_journal(); }

void CoordinatorHost::start() {
  world_.trace("the coordinator starts");
  lives_.emplace_back(std::make_unique<Life>(*this))->start();
}

void CoordinatorHost::crash(Duration downtime) {
  if (!process().is_alive()) return;
  world_.trace("the coordinator crashes");
  process().kill();
  world_.after(downtime, [this] { start(); });
}

void CoordinatorHost::crash_at_durable_step(Duration downtime) {
  steps_until_crash_ = world_.random.between(1, 12);
  next_downtime_ = downtime;
}

void CoordinatorHost::cut_power(Duration downtime) {
  crash(downtime);
  lives_.back()->lose_unsynced_tail();
}

bool CoordinatorHost::survives_durable_step(const Process& process) {
  if (process.is_alive() && !world_.calm && steps_until_crash_ > 0 && --steps_until_crash_ == 0) {
    crash(next_downtime_);
  }
  return process.is_alive();
}

}  // namespace warren::sim

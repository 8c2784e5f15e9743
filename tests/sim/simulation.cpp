#include "simulation.h"

#include <fcntl.h>
#include <spdlog/spdlog.h>
#include <unistd.h>

#include "apps.h"
#include "faults.h"
#include "scratch.h"

namespace warren::sim {
namespace {

class Simulation {
 public:
  explicit Simulation(World& world)
      : world_(world),
        wires_(world),
        storage_(world, scratch_.path() / "global"),
        model_(world),
        coordinator_(world, wires_, storage_, scratch_.path() / "journal"),
        global_(world, storage_, model_),
        client_(world, model_, global_),
        job_{world, model_, client_, start_nodes()},
        faults_(world, storage_, coordinator_, job_.nodes),
        apps_(world),
        ending_(world) {
    // The restart of a node closes what it had open.
    for (NodeHost& node : nodes_) {
      node.on_crash = [this] {
        model_.begin_sweep(true);
        model_.end_sweep();
      };
    }
  }
  Simulation(const Simulation&) = delete;
  Simulation& operator=(const Simulation&) = delete;
  ~Simulation() { world_.drop_events(); }

  void run() {
    const Plan& plan = world_.plan;
    add_old_file();
    if (plan.loses_node) apps_.spawn(pause_job());
    for (size_t i = 0; i < plan.random_apps; ++i) apps_.spawn(random_calls(job_));
    apps_.spawn(checkpoint_loop(job_));
    apps_.spawn(create_numbered_files(job_));
    apps_.spawn(append_to_log(job_, storage_.dir));
    apps_.spawn(contend_for_lock(job_));
    world_.run_until([&] { return apps_.is_done() || world_.had_power_cut; });
    // Faults go on for a while, to strike a drain that nobody waits for.
    if (!plan.loses_node) world_.run_for(world_.random.spread(1ms, 30s));
    faults_.stop();
    if (world_.had_power_cut) return resume_after_power_cut();
    ending_.spawn(end_job());
    world_.run_until([&] { return ending_.is_done(); });
    check_nothing_is_left();
  }

 private:
  std::vector<NodeHost*> start_nodes() {
    std::vector<NodeHost*> nodes;
    for (size_t i = 1; i <= world_.plan.nodes; ++i) {
      const std::string name = "node" + std::to_string(i);
      Host& host = world_.random.percent(25) ? coordinator_.host() : world_.add_host(name);
      nodes.push_back(
          &nodes_.emplace_back(world_, wires_, storage_, host, name, scratch_.path() / name));
    }
    return nodes;
  }

  // One that was on global before the job.
  void add_old_file() {
    if (world_.random.percent(50)) return;
    File& file = model_.add_file(S_IFREG);
    const Range range{file.window, file.window + world_.plan.window / 2};
    Change& change = file.history.add(Change::Kind::write, range, model_.tick());
    change.succeeded = true;
    model_.durable_through = file.born = change.settled = change.end = model_.tick();
    model_.root().name("0").bindings.push_back({&file, change.begin, change.end});
    const Fd fd = storage_.dir.open("0", O_WRONLY | O_CREAT);
    write_at(fd, range.begin, pattern(change.begin, range), "write");
    check(::fchmod(fd.get(), file.mode & ALLPERMS), "chmod");
    storage_.on_publish();
  }

  // Only the order of global, and what was synced, are promised now.
  void resume_after_power_cut() {
    world_.run_until([&] { return coordinator_.process().is_alive(); });
    world_.run_for(15s);
    std::optional<Result<void>> drained;
    coordinator_.coordinator().drain([&](Result<void> result) { drained = std::move(result); });
    world_.run_until([&] { return drained.has_value(); });
    if (!*drained) {
      expect(world_.plan.power_cut_damages_stages, "the drain after the power cut failed: {}",
             drained->error().message);
      world_.run_for(30s);  // What precedes the damage is still published.
    }
    model_.durable_through = std::max(model_.durable_through, model_.synced_to_stage_through);
    global_.check();
  }

  Co<> pause_job() {
    NodeHost* node = co_await job_.any_node();
    pb::Request request;
    request.set_pause(true);
    const Result<pb::Reply> paused = co_await calls::ask(*node, request);
    succeeded(world_, "pause", paused);
  }

  // All that was closed is on its partner. After a fault, that copy may need time to catch up.
  Co<> lose_a_node() {
    const Plan& plan = world_.plan;
    const bool undisturbed =
        plan.fault_count == 0 && plan.lost_percent == 0 && plan.late_percent == 0;
    if (!undisturbed || world_.now() < 1s) co_await sleep(world_, 10s);
    NodeHost* lost = world_.random.pick(job_.nodes);
    lost->destroy();
    std::erase(job_.nodes, lost);
    pb::Request request;
    request.set_declare_dead(lost->name());
    // A packet that was still on its way makes the node seem alive.
    for (int tries = 1;; ++tries) {
      const Result<pb::Reply> declared = co_await calls::ask(*job_.nodes.front(), request);
      if (declared) break;
      expect(tries < 3, "cannot declare a node dead: {}", declared.error().message);
    }
  }

  Co<> end_job() {
    for (NodeHost* node : job_.nodes) co_await node->mounted();
    if (world_.plan.loses_node) co_await lose_a_node();
    // Let resends catch up, so that no fault can excuse a failure any more.
    co_await sleep(world_, 8s);
    if (world_.plan.loses_node) co_await read_back(model_.root(), false);
    const Result<pb::Reply> drained = co_await client_.drain(*job_.nodes.front());
    expect(!!drained, "the last drain failed: {}", drained ? "" : drained.error().message);
    co_await read_back(model_.root(), true);
    for (NodeHost* leaver : job_.nodes) {
      NodeHost& node = *leaver;
      const Result<void> left = co_await node.call<void>(
          node.incarnation(), [&](Node& server, const Callback<void>& reply) {
            node.stage().seal();
            server.leave(reply);
          });
      expect(!!left, "{} cannot leave", node.name());
    }
    // As after SIGTERM. A file that was held for an opener may yet be let go, even in a pause.
    coordinator_.coordinator().hurry();
    coordinator_.coordinator().drain([](const Result<void>& result) { result.or_throw(); });
    co_await sleep(world_, 10s);
  }

  // Where the model leaves a choice, the job and global must still have made the same one.
  Co<> read_back(File& dir, bool drained) {
    for (auto& entry : dir.names) {
      NodeHost* node = co_await job_.any_node();
      File* file = co_await client_.look_up(*node, entry.second);
      if (file == nullptr) continue;
      if (file->is_directory()) {
        co_await read_back(*file, drained);
        continue;
      }
      Stream stream = co_await client_.open(*node, *file, {.read = true});
      const Range window{file->window, file->window + world_.plan.window};
      const std::optional<std::string> seen = co_await client_.read(stream, window);
      const std::string* on_global = global_.contents_of(*file);
      expect(seen && (!drained || (on_global != nullptr && seen == *on_global)),
             "'{}' differs on global", entry.first);
      co_await client_.close(stream);
    }
  }

  void check_nothing_is_left() {
    const State& state = coordinator_.coordinator().state();
    expect(state.log().empty(), "steps are left in the log");
    expect(state.bodies().empty(), "changes are left that will never drain");
    coordinator_.check_journal();
    for (const NodeHost* node : job_.nodes) {
      node->check_capacity();
      expect(node->stage().is_empty(), "the stage of {} is not empty", node->name());
    }
    // A fault may leave garbage to the removal of the job's directory.
    expect(world_.plan.fault_count > 0 || world_.plan.loses_node ||
               std::filesystem::is_empty(storage_.dir.locate(storage_.paths.files()).path),
           "hidden files are left on global");
  }

  World& world_;
  Scratch scratch_;
  Wires wires_;
  Storage storage_;
  Model model_;
  CoordinatorHost coordinator_;
  std::deque<NodeHost> nodes_;
  GlobalCheck global_;
  Client client_;
  Job job_;
  Faults faults_;
  Group apps_;
  Group ending_;
};

}  // namespace

Outcome simulate(uint64_t seed, PlantedBug bug, bool tracing) {
  spdlog::set_level(tracing ? spdlog::level::info : spdlog::level::off);
  World world(seed, bug, tracing);
  Outcome outcome;
  try {
    Simulation(world).run();
  } catch (const Violation& violation) {
    outcome.violation = violation.what();
  } catch (const std::exception& error) {
    outcome.violation = std::string("an exception would have ended a process: ") + error.what();
  }
  outcome.steps = world.steps();
  outcome.digest = world.random.next() ^ world.now().count();
  return outcome;
}

}  // namespace warren::sim

#include "node_host.h"

#include "coordinator_host.h"
#include "planted_mover.h"

namespace warren::sim {

class NodeHost::Life final : private KernelCaches {
 public:
  explicit Life(NodeHost& host)
      : host_(host),
        network_(host.wires_.attach(host.process())),
        global_(host.storage_.attach(host.process())) {
    const Plan& plan = host.world_.plan;
    stage.emplace(host.process(), host.stage_, plan.capacity);
    node.emplace(host.process(), *network_, *stage, *global_, static_cast<KernelCaches&>(*this),
                 mover_with(plan.bug, *stage), options());
  }
  Life(const Life&) = delete;
  Life& operator=(const Life&) = delete;
  // The stage goes first, so that nothing that lets go of a segment tidies up after a crash.
  ~Life() override {
    stage.reset();
    node.reset();
  }

  std::optional<Stage> stage;
  std::optional<Node> node;

 private:
  Node::Options options() {
    World& world = host_.world_;
    pb::Profile profile;
    profile.set_name(host_.name_);
    profile.set_host(host_.host_.name);
    profile.set_stage(host_.stage_identity_);
    profile.set_incarnation(host_.incarnation_);
    profile.set_wants_partner(world.plan.partners);
    profile.set_page_size((4_KiB).bytes);
    profile.set_drain_rate(world.plan.drain_rate.bytes);
    const auto on_ready = [this] {
      host_.world_.trace("{} is mounted", host_.name_);
      host_.mounted_ = true;
      host_.changes_.wake();
    };
    return {
        .job = "job",
        .coordinator = kCoordinatorEndpoint,
        .listen = fmt::format("{}:{}", host_.name_, world.random.below(3)),
        .profile = profile,
        .session = world.random.next() | 1U,
        .clock_domain = host_.host_.name,
        .sync_to_stage = world.plan.sync_to_stage,
        .check_global = [](uint64_t) {},
        .on_ready = on_ready,
        .on_fatal = [](const Error& error) { throw Violation("a node ended: " + error.message); }};
  }

  void forget_attrs(FileId /*file*/) override {}
  void forget_pages(FileId /*file*/, Task done) override {
    host_.process().after(host_.world_.disk_delay(), std::move(done));
  }

  NodeHost& host_;
  std::unique_ptr<Network> network_;
  std::unique_ptr<GlobalFiles> global_;
};

NodeHost::NodeHost(World& world, Wires& wires, Storage& storage, Host& host, std::string name,
                   Path stage)
    : world_(world),
      wires_(wires),
      storage_(storage),
      host_(host),
      name_(std::move(name)),
      stage_(std::move(stage)),
      stage_identity_(world.random.next()),
      changes_(world) {
  std::filesystem::create_directory(stage_);
  start();
}

NodeHost::~NodeHost() = default;

Node& NodeHost::node() const { return *life_->node; }
Stage& NodeHost::stage() const { return *life_->stage; }

void NodeHost::start() {
  world_.trace("{} starts", name_);
  ++incarnation_;
  process_ = &world_.start_process(host_);
  life_ = std::make_unique<Life>(*this);
}

Co<> NodeHost::mounted() {
  while (!mounted_ || world_.had_power_cut) co_await changes_.wait();
}

Co<> NodeHost::lock_inode(FileId file) {
  while (!locked_inodes_.insert(file).second) co_await changes_.wait();
}

void NodeHost::unlock_inode(FileId file) {
  locked_inodes_.erase(file);
  changes_.wake();
}

void NodeHost::crash(Duration downtime) {
  if (!life_) return;
  kill();
  world_.after(downtime, [this] { start(); });
}

void NodeHost::destroy() {
  kill();
  std::filesystem::remove_all(stage_);
}

void NodeHost::kill() {
  world_.trace("{} crashes", name_);
  check_capacity();
  on_crash();
  process_->kill();
  synced_end_ = std::max(synced_end_, stage().synced_end());
  life_.reset();
  mounted_ = false;
  for (const auto& [id, resume] : std::exchange(callers_, {})) {
    if (!world_.had_power_cut) world_.after(0s, resume);
  }
}

void NodeHost::cut_power(Duration downtime) {
  crash(downtime);
  if (!world_.plan.power_cut_damages_stages) return;
  for (const Path& file : Segment::files_in(stage_)) {
    const auto [segment, contents] = Segment::inherit(file);
    if (!segment) continue;
    const MutableBytes memory = segment->memory();
    size_t slot_end = memory.size();
    for (const auto& [id, extent] : contents.writes) {
      slot_end -= records::kSlotSize.bytes;
      if (extent.address < synced_end_ || !world_.random.percent(30)) continue;
      world_.trace("{} loses bytes {}-{} of file {}", name_, extent.range.begin.bytes,
                   extent.range.end.bytes, raw(id));
      memory[world_.random.percent(50) ? slot_end : position_of(extent.address).bytes] ^= 1;
    }
  }
}

void NodeHost::check_capacity() const {
  Size total;
  for (const Path& file : Segment::files_in(stage_))
    total += Size{std::filesystem::file_size(file)};
  expect(total <= world_.plan.capacity, "the stage of {} holds {} bytes, but its capacity is {}",
         name_, total.bytes, world_.plan.capacity.bytes);
}

}  // namespace warren::sim

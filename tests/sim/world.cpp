#include "world.h"

#include <absl/strings/escaping.h>

namespace warren::sim {
namespace {

constexpr int64_t kMillion = 1'000'000;
constexpr Duration kStepCost = 200ns;
// Far beyond any run that makes progress.
constexpr Duration kLongestRun = 2h;
constexpr uint64_t kMostSteps = 2'000'000;

}  // namespace

Instant Process::now() const {
  return Instant{host_.clock_offset + world_.now() + world_.now() * host_.drift_ppm / kMillion};
}

void Process::after(Duration delay, Task task) {
  delay = std::min(delay, 2 * kLongestRun);
  const Duration true_delay = delay - delay * host_.drift_ppm / (kMillion + host_.drift_ppm);
  world_.after(true_delay + 2ns, std::move(task), this);
}

void Process::soon(Task task) { world_.after(0s, std::move(task), this); }

void Process::offload(Task work, Task done) {
  const auto run = [this, work = std::move(work), done = std::move(done)] {
    work();
    after(world_.disk_delay(), done);
  };
  after(world_.disk_delay(), run);
}

void Process::pause(Duration length) { paused_until_ = world_.now() + length; }

World::World(uint64_t seed, PlantedBug bug, bool tracing)
    : random(seed), plan(Plan::draw(random)), tracing_(tracing) {
  plan.bug = bug;
}

Host& World::add_host(std::string name) {
  // Any two clocks part by less than 200 ppm.
  const auto drift = static_cast<int64_t>(random.below(3)) * 99 - 99;
  return hosts_.emplace_back(Host{std::move(name), random.spread(1min, 1000h), drift});
}

void World::after(Duration delay, Task task, const Process* owner) {
  events_.emplace(now_ + delay, Event{std::move(task), owner});
}

void World::step() {
  expect(now_ < kLongestRun && ++steps_ < kMostSteps && !events_.empty(), "the job never ends");
  auto next = events_.extract(events_.begin());
  const Process* owner = next.mapped().owner;
  if (owner != nullptr && !owner->is_alive()) return;
  if (owner != nullptr && owner->paused_until() > next.key()) {
    next.key() = owner->paused_until();
    events_.insert(std::move(next));
    return;
  }
  now_ = std::max(now_ + kStepCost, next.key());
  next.mapped().task();
  for (const Task& check : watchers_) check();
}

void World::run_until(const std::function<bool()>& condition) {
  while (!condition()) step();
}

void World::run_for(Duration length) {
  const auto over = std::make_shared<bool>();
  after(length, [over] { *over = true; });
  while (!*over) step();
}

Duration World::disk_delay() {
  return random.spread(5us, plan.disk_latency * (random.percent(2) ? 20 : 1));
}

void World::print(std::string_view line) const {
  fmt::print("{:12.6f} {}\n", std::chrono::duration<double>(now_).count(), line);
}

void World::trace_message(std::string_view label,
                          const google::protobuf::MessageLite& message) const {
  if (!tracing_) return;
  trace("{} {} {}", label, message.GetTypeName(),
        absl::BytesToHexString(message.SerializeAsString()));
}

}  // namespace warren::sim

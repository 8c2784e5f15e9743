#include "rendezvous.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <spdlog/spdlog.h>

#include <thread>

#include "warren/event_loop.h"
#include "warren/network.h"
#include "warren/protocol.h"
#include "warren/text.h"

namespace warren {
namespace {

constexpr Duration kPatience = 120s;
constexpr Duration kSilentWait = 15s;

// Each launch has a key of its own, so only its coordinator can answer. That one answers any
// packet, if only with a refusal.
bool answers(const Rendezvous::Contact& contact, Duration limit) {
  EventLoop loop;
  const auto network = make_curve_network(loop, contact.key);
  bool answered = false;
  const auto connection = network->connect(contact.endpoint, [&](Bytes) {
    answered = true;
    loop.stop();
  });
  pb::Packet probe;
  probe.set_version(kWireVersion);
  connection->send(probe.SerializeAsString());
  loop.after(limit, [&] { loop.stop(); });
  loop.run();
  return answered;
}

}  // namespace

Rendezvous::Rendezvous(const GlobalDir& global, const std::string& job, LaunchedTask task,
                       Task keep_waiting)
    : Rendezvous(global, JobPaths(job).dir,
                 "every task must be `warren run`, with the same shared directory as --global",
                 std::move(task), std::move(keep_waiting)) {}

Rendezvous::Rendezvous(const GlobalDir& global, const std::string& dir, std::string advice,
                       LaunchedTask task, Task keep_waiting)
    : global_(global),
      dir_(dir + "/launch"),
      advice_(std::move(advice)),
      task_(std::move(task)),
      keep_waiting_(std::move(keep_waiting)) {}

void Rendezvous::poll(const std::string& what, const std::function<bool()>& condition) const {
  const Instant started = std::chrono::steady_clock::now();
  bool has_told = false;
  for (Duration pause = 2ms;; pause = std::min<Duration>(pause * 3 / 2, 500ms)) {
    global_.refresh_parents(dir_ + "/");
    if (condition()) return;
    const Duration waited = std::chrono::steady_clock::now() - started;
    if (waited > kPatience)
      fail(ETIMEDOUT, fmt::format("gave up waiting for {}; {}", what, advice_));
    if (waited > kSilentWait && !std::exchange(has_told, true))
      spdlog::info("still waiting for {}; {}", what, advice_);
    keep_waiting_();
    std::this_thread::sleep_for(pause);
  }
}

void Rendezvous::announce(const std::string& endpoint, const JobKey& key) const {
  const Path dir = global_.locate(dir_).path;
  std::filesystem::remove_all(dir);
  make_private_directory(dir);
  key.save(dir / "key");
  replace_file(dir / "endpoint", endpoint);
}

Rendezvous::Contact Rendezvous::find_coordinator() const {
  std::string awaited = "the first task";
  Duration limit = 250ms;
  std::optional<Contact> contact;
  poll(awaited, [&] {
    auto found = attempt([this] { return announced(); });
    // The first task may be replacing them just now.
    if (!found) {
      awaited = fmt::format("the first task ({})", found.error().message);
      return false;
    }
    contact = std::move(*found);
    if (!contact) return false;
    awaited = "the first task's coordinator to answer at " + quote(contact->endpoint);
    return answers(*contact, std::exchange(limit, std::min<Duration>(limit * 2, 8s))) &&
           !has_checked_in();
  });
  return std::move(*contact);
}

std::optional<Rendezvous::Contact> Rendezvous::announced() const {
  if (!global_.status(dir_ + "/endpoint")) return std::nullopt;
  const Path dir = global_.locate(dir_).path;
  // Someone else's directory could send this node to someone else's coordinator.
  make_private_directory(dir.parent_path());
  return Contact{read_file(dir / "endpoint"), JobKey::load(dir / "key")};
}

std::string Rendezvous::mark_of(unsigned rank) const {
  return fmt::format("{}/task-{}", dir_, rank);
}

bool Rendezvous::has_checked_in() const {
  return task_.rank != 0 && global_.status(mark_of(task_.rank));
}

bool Rendezvous::expects_task() const {
  global_.refresh_parents(dir_ + "/");
  return global_.status(dir_ + "/endpoint") && !has_checked_in();
}

void Rendezvous::check_in() const { global_.open(mark_of(task_.rank), O_WRONLY | O_CREAT); }

void Rendezvous::await_all_tasks() const {
  unsigned next = 0;
  poll("the other tasks", [&] {
    while (next < task_.tasks && global_.status(mark_of(next))) ++next;
    return next == task_.tasks;
  });
}

}  // namespace warren

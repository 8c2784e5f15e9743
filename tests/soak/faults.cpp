#include "soak/faults.h"

#include <fmt/format.h>
#include <sys/mount.h>

#include <thread>

#include "faults/fault_test.h"

namespace warren::testing {

using namespace std::chrono_literals;

Faults::Faults(Job& job, Gauges& gauges, Path disk, unsigned seed)
    : job_(job), gauges_(gauges), disk_(std::move(disk)), random_(seed) {}

void Faults::announce(const std::string& kind, const std::string& detail) {
  ++counts_[kind];
  fmt::print("{:7.1f} s  {} {}\n", std::chrono::duration<double>(Clock::now() - started_).count(),
             kind, detail);
  std::ignore = std::fflush(stdout);
}

void Faults::print_counts() const {
  for (const auto& [kind, count] : counts_) fmt::print("{:6} times: {}\n", count, kind);
}

std::chrono::milliseconds Faults::up_to(Seconds most) {
  return std::chrono::milliseconds(random_() % std::chrono::milliseconds(most).count());
}

void Faults::let_time_pass(std::chrono::milliseconds time) {
  for (const auto end = Clock::now() + time; Clock::now() < end;) {
    std::this_thread::sleep_until(std::min(end, Clock::now() + 250ms));
    gauges_.sample();
  }
}

void Faults::inflict_one(bool may_kill_coordinator) {
  const auto mortal = [&] { return 1 + static_cast<int>(random_() % (job_.nodes() - 1)); };
  const int node = mortal();
  switch (random_() % 8) {
    case 0:
    case 1:
      kill({node}, false);
      break;
    case 2:
      kill(may_kill_coordinator ? std::vector<int>{} : std::vector{node}, may_kill_coordinator);
      break;
    case 3:
      kill({node, node % (job_.nodes() - 1) + 1}, may_kill_coordinator);
      break;
    case 4:
      if (random_() % 3 == 0) {
        suspend_job();
        break;
      }
      [[fallthrough]];
    case 5:
      suspend(static_cast<int>(random_() % (job_.nodes() + 1)));
      break;
    case 6:
      pause_drain();
      break;
    default:
      disk_.empty() ? pause_drain() : fill_global();
  }
  let_time_pass(1s + up_to(8s));
}

void Faults::kill(const std::vector<int>& nodes, bool coordinator) {
  const auto unmounted = hold_mounts();
  if (!nodes.empty()) ++edges_;
  if (coordinator) {
    announce("kill the coordinator");
    job_.coordinator().stop(SIGKILL);
  }
  for (const int node : nodes) {
    announce("kill a node", node_name(node));
    job_.node(node).stop(SIGKILL);
  }
  std::this_thread::sleep_for(up_to(1s));
  if (coordinator) job_.start_coordinator();
  for (const int node : nodes) job_.start_node(node);
  for (const int node : nodes) job_.await_mount(node);
  if (!nodes.empty()) ++edges_;
}

// At times for long enough to count as silent, but never for so long that calls fail.
void Faults::suspend(int host) {
  const bool is_node = host < job_.nodes();
  Process& process = is_node ? job_.node(host) : job_.coordinator();
  const auto time = up_to(random_() % 3 == 0 ? 10s : 2s);
  announce("SIGSTOP",
           fmt::format("{}, {} ms", is_node ? node_name(host) : "coordinator", time.count()));
  freeze(process);
  let_time_pass(time);
  process.signal(SIGCONT);
}

// As `scontrol suspend` does, and for longer than any of warren's timeouts.
void Faults::suspend_job() {
  announce("SIGSTOP the whole job");
  for (int node = 0; node < job_.nodes(); ++node) freeze(job_.node(node));
  freeze(job_.coordinator());
  let_time_pass(22s);
  job_.coordinator().signal(SIGCONT);
  for (int node = 0; node < job_.nodes(); ++node) job_.node(node).signal(SIGCONT);
}

void Faults::pause_drain() {
  announce("pause the drain");
  job_.pause();
  let_time_pass(up_to(8s));
  job_.resume();
}

void Faults::fill_global() {
  const auto resize = [&](const std::string& size) {
    return mount(nullptr, disk_.c_str(), nullptr, MS_REMOUNT, size.c_str());
  };
  announce("fill global");
  ++edges_;
  // The job may take more space between the two calls.
  await("global to fill", [&] {
    const fs::space_info space = fs::space(disk_);
    return resize(fmt::format("size={}", space.capacity - space.free)) == 0;
  });
  let_time_pass(up_to(5s));
  checked(resize(kRoomyDisk), "remount");
  await("the drain to recover by itself", [&] { return job_.status().errors.empty(); });
  ++edges_;
}

bool Faults::calls_may_have_failed_since(Moment moment) const {
  return static_cast<unsigned>(moment) % 2 == 1 || moment != now();
}

bool Faults::attempt(const std::function<void()>& work, std::optional<Moment> since) const {
  const Moment start = since.value_or(now());
  try {
    work();
    return true;
  } catch (const std::runtime_error&) {
    if (!calls_may_have_failed_since(start)) throw;
    return false;
  }
}

void Faults::insist(const std::function<void()>& work) const {
  await(
      "a quiet moment", [&] { return attempt(work); }, 5 * patience());
}

}  // namespace warren::testing

#include "support/wait.h"

#include <fmt/core.h>

#include <algorithm>
#include <latch>
#include <stdexcept>
#include <thread>
#include <vector>

#include "support/sandbox.h"

namespace warren::testing {

using namespace std::chrono_literals;

Seconds patience() { return nfs_clients().empty() ? 60s : 120s; }

bool eventually(const std::function<bool()>& condition, Seconds limit) {
  const auto deadline = std::chrono::steady_clock::now() + limit;
  for (auto pause = 1ms; !condition(); pause = std::min(pause + 1ms, 20ms)) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(pause);
  }
  return true;
}

void await(std::string_view what, const std::function<bool()>& condition, Seconds limit) {
  if (!eventually(condition, limit)) {
    throw std::runtime_error(fmt::format("gave up waiting for {} after {} s", what, limit.count()));
  }
}

void in_parallel(int count, const std::function<void(int)>& work) {
  std::latch start(count);
  std::vector<std::future<void>> threads;
  threads.reserve(count);
  for (int index = 0; index < count; ++index) {
    threads.push_back(std::async(std::launch::async, [&, index] {
      start.arrive_and_wait();
      work(index);
    }));
  }
  for (auto& thread : threads) thread.get();
}

Observer::Observer(std::function<void()> look)
    : thread_(std::async(std::launch::async, [this, look = std::move(look)] {
        while (!stopping_) {
          look();
          std::this_thread::sleep_for(1ms);  // Leaves the processor to what is observed.
        }
        look();
      })) {}

void Observer::stop() {
  stopping_ = true;
  thread_.get();
}

}  // namespace warren::testing

#include <err.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdlib>
#include <span>

#include "load.h"

namespace bench {
namespace {

using Clock = std::chrono::steady_clock;

struct Interval {
  Clock::time_point start;
  Clock::time_point end;
};

// Reading a pipe ends when its last writer has closed it, so a worker that dies in its set-up
// holds nobody back.
void wait_for_the_others(const std::array<int, 2>& gate) {
  close(gate[1]);
  char nothing = 0;
  if (read(gate[0], &nothing, 1) < 0) err(kError, "wait for the other workers");
}

void reap_workers() {
  int worst = 0;
  for (int status = 0; wait(&status) > 0;) {
    worst = std::max(worst, WIFEXITED(status) ? WEXITSTATUS(status) : kError);
  }
  if (worst != 0) errx(worst, "a worker failed");
}

}  // namespace

double time_workers(const Load& load, Action action) {
  void* shared = mmap(nullptr, load.workers() * sizeof(Interval), PROT_READ | PROT_WRITE,
                      MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  std::array<int, 2> gate{};
  if (shared == MAP_FAILED || pipe(gate.data()) != 0) err(kError, "prepare the workers");
  const std::span intervals(static_cast<Interval*>(shared), load.workers());

  const auto work = [&](size_t worker) {
    const Timed timed = action(load, worker);
    wait_for_the_others(gate);
    const auto start = Clock::now();
    timed();
    intervals[worker] = {start, Clock::now()};
  };
  // This process is the first worker, because UnifyFS's client does not survive a fork.
  for (size_t worker = 1; worker < load.workers(); ++worker) {
    const pid_t child = fork();
    if (child < 0) err(kError, "start worker %zu", worker);
    if (child == 0) {
      work(worker);
      std::exit(0);  // NOLINT(concurrency-mt-unsafe): a worker has one thread.
    }
  }
  work(0);
  reap_workers();

  const auto start = std::ranges::min(intervals, {}, &Interval::start).start;
  const auto end = std::ranges::max(intervals, {}, &Interval::end).end;
  return std::chrono::duration<double>(end - start).count();
}

}  // namespace bench

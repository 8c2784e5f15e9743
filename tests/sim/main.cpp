// Runs many seeds of the simulation, or shows what happens in one.
#include <fmt/format.h>
#include <sys/time.h>
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <csignal>

#include "simulation.h"

namespace {

// Of processor time, so that a busy machine is not taken for a hang.
constexpr itimerval kUntilHung{.it_value = {.tv_sec = 20}};

std::string crash_note;

void name_the_seed(int signal) {
  std::ignore = ::write(STDOUT_FILENO, crash_note.data(), crash_note.size());
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

}  // namespace

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape)
  uint64_t first = 1;
  uint64_t count = 1;
  bool tracing = false;
  CLI::App app("Simulates whole warren jobs, with faults, and checks the promises.");
  app.add_option("--seed", first, "The first seed");
  app.add_option("--count", count, "How many seeds to run");
  app.add_flag("--trace", tracing, "Print each call, fault, journal event and change of global");
  CLI11_PARSE(app, argc, argv);

  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  for (const int signal : {SIGSEGV, SIGABRT, SIGPROF}) std::signal(signal, name_the_seed);
  uint64_t failures = 0;
  uint64_t steps = 0;
  uint64_t digest = 0;
  for (uint64_t seed = first; seed < first + count; ++seed) {
    crash_note = fmt::format("seed {}: hung or crashed\n", seed);
    ::setitimer(ITIMER_PROF, &kUntilHung, nullptr);
    const auto outcome = warren::sim::simulate(seed, warren::sim::PlantedBug::none, tracing);
    steps += outcome.steps;
    digest ^= outcome.digest;
    if (outcome.violation.empty()) continue;
    ++failures;
    fmt::print("seed {}: after {} steps, {}\n", seed, outcome.steps, outcome.violation);
  }
  fmt::print("{} of {} seeds failed; {} steps, digest {:016x}\n", failures, count, steps, digest);
  return failures == 0 ? 0 : 1;
}

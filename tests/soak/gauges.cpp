#include "soak/gauges.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <sstream>

namespace warren::testing {
namespace {

// A shorter run has not met its peaks by the middle.
constexpr auto kShortestForTrends = std::chrono::minutes(10);

double in_mib(off_t bytes) { return static_cast<double>(bytes) / kMiB; }

// With that of the children that it has waited for.
double processor_seconds(pid_t pid) {
  constexpr int kFieldsBeforeTimes = 11;
  const std::string stat = read_file(proc_directory(pid) / "stat");
  std::istringstream fields(stat.substr(stat.rfind(')') + 1));
  std::string skipped;
  for (int field = 0; field < kFieldsBeforeTimes; ++field) fields >> skipped;
  double ticks = 0;
  for (int field = 0; field < 4; ++field) {
    double time = 0;
    fields >> time;
    ticks += time;
  }
  return ticks / static_cast<double>(sysconf(_SC_CLK_TCK));
}

}  // namespace

void Gauges::note(const std::string& name, double value, double limit, bool must_level_off) {
  gauges_.try_emplace(name, Gauge{limit, must_level_off}).first->second.samples.push_back(value);
}

void Gauges::sample_process(const std::string& name, pid_t pid) {
  const Path proc = proc_directory(pid);
  note(name + ": heap, MiB", in_mib(status_field(proc / "status", "RssAnon") * kKiB), 256, true);
  note(name + ": descriptors", static_cast<double>(list(proc / "fd").size()), 512, true);
  note(name + ": threads", static_cast<double>(status_field(proc / "status", "Threads")), 140,
       false);
}

void Gauges::sample() {
  double seconds = processor_seconds(getpid());
  for (int host = 0; host <= job_.nodes(); ++host) {
    const bool is_node = host < job_.nodes();
    Process& process = is_node ? job_.node(host) : job_.coordinator();
    const std::string name = is_node ? node_name(host) : "coordinator";
    if (!process.running()) throw std::runtime_error(name + " has ended of itself");
    sample_process(name, process.pid());
    seconds += processor_seconds(process.pid());
    if (!is_node) continue;
    // Its own data, and copies for as many as all the others.
    note(name + ": stage, MiB", in_mib(disk_use(job_.stage(host))),
         in_mib((stage_capacity_ + kMiB) * job_.nodes()), false);
  }
  // A snapshot replaces the journal after 16 MiB, and both exist for a moment.
  note("journal, MiB", in_mib(disk_use(job_.state())), 40, false);
  const Path files = job_.directory_on_global() / "files";
  note("job directory, MiB", in_mib(disk_use(job_.directory_on_global())), 192, false);
  note("job directory, files", static_cast<double>(list(files).size()), 4096, false);
  cores_ = seconds / std::chrono::duration<double>(Clock::now() - started_).count();
}

void Gauges::judge() const {
  const bool shows_trends = Clock::now() - started_ >= kShortestForTrends;
  fmt::print("{:<28}{:>32}{:>8}\n", "", "peak in each quarter", "limit");
  for (const auto& [name, gauge] : gauges_) {
    std::array<double, 4> peaks{};
    std::array<double, 4> troughs{};
    for (size_t quarter = 0; quarter < 4; ++quarter) {
      const auto at = [&samples = gauge.samples](size_t quarters) {
        return samples.begin() + static_cast<ptrdiff_t>(samples.size() * quarters / 4);
      };
      const auto [least, most] = std::minmax_element(at(quarter), at(quarter + 1));
      troughs.at(quarter) = *least;
      peaks.at(quarter) = *most;
    }
    fmt::print("{:<28}{:8.0f}{:8.0f}\n", name, fmt::join(peaks, ""), gauge.limit);
    EXPECT_LE(std::ranges::max(peaks), gauge.limit) << name;
    // Bursts come and go, but a leak lifts the floor.
    if (shows_trends && gauge.must_level_off) {
      EXPECT_LE(troughs[3], peaks[1] * 1.25 + 4) << name << " keeps growing";
    }
  }
  fmt::print("{:.2f} cores on average\n", cores());
}

}  // namespace warren::testing

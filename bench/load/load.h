#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <vector>

namespace bench {

// Exit statuses. A worker that fails prints why and exits with one of these.
constexpr int kWrongResult = 1;
constexpr int kError = 2;

enum class Order { kSequential, kStrided, kRandom };
enum class Fsync { kNever, kBeforeClose, kEachRecord };

// A set of files and the way workers go through them. Every action takes the same description.
struct Load {
  std::vector<std::filesystem::path> directories;  // One per worker: its view of the same place.
  size_t record_bytes = 1;
  size_t records = 1;  // In each file.
  size_t files = 1;    // For each worker, or in all when shared.
  bool shared = false;
  Order order = Order::kSequential;
  Fsync fsync = Fsync::kNever;
  size_t buffer_offset = 0;  // From a page boundary.
  uint64_t seed = 0;

  [[nodiscard]] size_t workers() const { return directories.size(); }
  [[nodiscard]] size_t total_files() const { return shared ? files : files * workers(); }
  [[nodiscard]] size_t file_bytes() const { return record_bytes * records; }
};

inline std::string file_name(size_t file) { return std::to_string(file); }

// An action does its set-up for one worker and returns the part to be timed.
using Timed = std::function<void()>;
using Action = Timed (*)(const Load& load, size_t worker);

Timed write_files(const Load& load, size_t worker);
// Compares only the stamps, so that the comparison does not hide the cost of reading.
Timed read_files(const Load& load, size_t worker);
// Compares every byte, and the size.
Timed check_files(const Load& load, size_t worker);
// Drops the files from the page cache.
Timed evict_files(const Load& load, size_t worker);

// In these, every worker visits every file.
Timed stat_files(const Load& load, size_t worker);
Timed list_files(const Load& load, size_t worker);
Timed list_and_stat_files(const Load& load, size_t worker);

// Runs one process per worker. Returns the seconds from their common start until the last is done.
double time_workers(const Load& load, Action action);

}  // namespace bench

// Random faults, and which of an application's errors they excuse.
#pragma once

#include <mutex>
#include <random>

#include "soak/gauges.h"

namespace warren::testing {

// Wrong contents, which no fault excuses.
struct WrongResult : std::logic_error {
  using std::logic_error::logic_error;
};

// A killed node and a full global may fail calls. Every other fault may only delay them.
class Faults {
 public:
  // `disk` is the tmpfs that holds global, or empty if global cannot be made full.
  Faults(Job& job, Gauges& gauges, Path disk, unsigned seed);

  // For one thread. Both keep the gauges sampling. Node 0 is never killed, and the coordinator
  // only on request, so that a leak has time to show.
  void inflict_one(bool may_kill_coordinator);
  void let_time_pass(std::chrono::milliseconds time);
  void print_counts() const;

  // The rest is for any thread.
  enum class Moment : unsigned {};
  [[nodiscard]] Moment now() const { return Moment{edges_.load()}; }
  [[nodiscard]] bool calls_may_have_failed_since(Moment moment) const;
  // Returns false if `work` throws with an excuse. `since` is when its descriptors last worked.
  bool attempt(const std::function<void()>& work, std::optional<Moment> since = {}) const;
  void insist(const std::function<void()>& work) const;
  // While this is held, every node is mounted. Otherwise a name may lead to a bare mount point.
  [[nodiscard]] std::unique_lock<std::mutex> hold_mounts() { return std::unique_lock(mounts_); }

 private:
  void announce(const std::string& kind, const std::string& detail = {});
  std::chrono::milliseconds up_to(Seconds most);
  void kill(const std::vector<int>& nodes, bool coordinator);
  void suspend(int host);
  void suspend_job();
  void pause_drain();
  void fill_global();

  Job& job_;
  Gauges& gauges_;
  Path disk_;
  std::mt19937 random_;
  Clock::time_point started_ = Clock::now();
  std::map<std::string, int> counts_;
  std::atomic<unsigned> edges_ = 0;  // Odd while calls may fail.
  std::mutex mounts_;
};

inline constexpr const char* kRoomyDisk = "size=1g";

}  // namespace warren::testing

// What a job uses over time.
#pragma once

#include <atomic>
#include <chrono>
#include <map>

#include "support/job.h"

namespace warren::testing {

using Clock = std::chrono::steady_clock;

class Gauges {
 public:
  Gauges(Job& job, off_t stage_capacity) : job_(job), stage_capacity_(stage_capacity) {}

  // Only for the thread that starts and kills the job's processes.
  void sample();
  // The processor time of the job and its applications so far, over the time that has passed.
  [[nodiscard]] double cores() const { return cores_; }
  // Prints the peak of each gauge in each quarter of the run. Fails the test if one has passed its
  // limit, or is still growing at the end.
  void judge() const;

 private:
  struct Gauge {
    double limit = 0;
    bool must_level_off = false;
    std::vector<double> samples;
  };

  void note(const std::string& name, double value, double limit, bool must_level_off);
  void sample_process(const std::string& name, pid_t pid);

  Job& job_;
  off_t stage_capacity_;
  Clock::time_point started_ = Clock::now();
  std::map<std::string, Gauge> gauges_;
  std::atomic<double> cores_ = 0;
};

}  // namespace warren::testing

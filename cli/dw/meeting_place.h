#pragma once

#include "cli/process/apart.h"
#include "warren/global_dir.h"
#include "warren/scheduler.h"

namespace warren {

// The directory on global that holds a job's shared scratch, and through which its hosts meet.
//
// The host that creates it *leads*: it runs the coordinators, and copies in and out. So no host has
// to know its rank, or how many others there are.
class MeetingPlace {
 public:
  static constexpr std::string_view kSuffix = ".dw";

  MeetingPlace(const GlobalDir& global, const std::string& job);
  MeetingPlace(const MeetingPlace&) = delete;
  MeetingPlace& operator=(const MeetingPlace&) = delete;
  ~MeetingPlace() { stop_beating(); }

  // True if this host is the first. It shows that it lives until it calls `open` or `close`.
  bool claim();
  void open();
  // From now on, a host that comes is refused.
  void close();
  // For the other hosts: waits for `open`. `keep_waiting` is called between looks, and may throw.
  void await_opening(const Task& keep_waiting) const;
  void remove() const;

  // Through global's descriptor, since a mount may cover it.
  Path path() const { return global_.locate(dir_).path; }
  const std::string& on_global() const { return dir_; }

 private:
  void stop_beating();
  bool has(const std::string& name) const;

  const GlobalDir& global_;
  std::string dir_;
  std::optional<Apart> heart_;  // No thread, because this process forks.
};

}  // namespace warren

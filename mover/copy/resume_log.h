#pragma once

#include <absl/container/flat_hash_set.h>

#include <span>

#include "status.h"

namespace warren::copying {

// Proves that this very target was copied from this very source, and that neither has changed.
uint64_t receipt_for(const Status& source, const Status& target, uint64_t style);

using Receipts = absl::flat_hash_set<uint64_t>;

// Whether `copy` is the very directory that the run with this log made.
bool is_log_of(const Path& path, const Path& copy);

// The receipts of an unfinished `cp`, which cannot go by times as `sync` does. It need not be
// durable or whole: a missing receipt costs a copy, and a stray one matches nothing.
class ResumeLog {
 public:
  // Does nothing if the path is empty, or cannot be a file of this user's.
  ResumeLog(Path path, const Path& copy);

  Receipts read() const;
  // Call it once the copy's directory has been made, and before anything is put in it.
  void note_directory();
  void append(std::span<const uint64_t> receipts);
  // Durably, and without a trace in its directory's time if `keep_time`.
  void remove(bool keep_time);

 private:
  Path path_;
  Path copy_;
  bool noted_directory_ = false;
  Fd file_;
  Offset end_;
};

}  // namespace warren::copying

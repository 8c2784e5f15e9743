#pragma once

#include <absl/container/flat_hash_set.h>

#include <span>

#include "status.h"

namespace warren::copying {

// Proves that this very target was copied from this very source, and that neither has changed.
uint64_t receipt_for(const Status& source, const Status& target, uint64_t style);

using Receipts = absl::flat_hash_set<uint64_t>;

// A server may give this user's files another owner, but then it gives the copy the same.
bool is_own_log(const Path& path, const Path& copy);

// The receipts of an unfinished `cp`, which cannot go by times as `sync` does. It need not be
// durable or whole: a missing receipt costs a copy, and a stray one matches nothing.
class ResumeLog {
 public:
  // Does nothing if the path is empty, or cannot be a file of this user's.
  ResumeLog(Path path, const Path& copy);

  Receipts read() const;
  void append(std::span<const uint64_t> receipts);
  // Durably, and without a trace in its directory's time if `keep_time`.
  void remove(bool keep_time);

 private:
  Path path_;
  Fd file_;
  Offset end_;
};

}  // namespace warren::copying

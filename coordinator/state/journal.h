#pragma once

#include <string>

#include "state.h"
#include "warren/scheduler.h"

namespace warren {

// Where the journal's bytes go: a copy on the coordinator's host, and one on global.
class Journal {
 public:
  virtual ~Journal() = default;

  // True if the bytes now survive the coordinator's death. If not, `make_durable` must be awaited.
  virtual bool append(std::string bytes) = 0;
  // Starts again from a snapshot, which stands for all that was appended.
  virtual void replace(std::string bytes) = 0;
  // Calls back when everything so far is on global.
  virtual void make_durable(Callback<void> done) = 0;
  // Calls back when everything so far survives a power cut on this host.
  virtual void sync_locally(Callback<void> done) = 0;
};

// The format: a line that names it and its version, then records, each after its length and its
// checksum. The snapshot comes first.
std::string encode_record(const pb::Record& record);
std::string encode_snapshot(const State& state, uint64_t position);

constexpr const char* kJournalDamage = "the changes that follow a damaged record of the journal";

struct Replayed {
  State state;
  uint64_t position = 0;
  bool damaged = false;  // Good records followed a bad one, so it was not just torn.
  bool whole = true;     // False if bytes followed the last good record.
};

// Stops at the first torn or damaged record. Throws if not even the snapshot can be read.
Replayed replay(Bytes journal);

}  // namespace warren

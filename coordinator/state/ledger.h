#pragma once

#include "journal.h"

namespace warren {

// The job's state, its journal and its clock. Nothing changes the state but `record`.
class Ledger {
 public:
  // `on_record` is called for each event, and must arrange for `flush`.
  Ledger(Scheduler& scheduler, Journal& journal, Replayed replayed, Stamp time_of_day,
         Task on_record);

  const State& state() const { return state_; }
  Changes take_changes() { return state_.take_changes(); }

  // Applies the event at once, and journals it at the next flush.
  void record(pb::Event event);
  template <class Fill>
  void record_with(Fill fill) {
    pb::Event event;
    fill(event);
    record(std::move(event));
  }

  // Writes the events since the last flush as one record, so all or none of them survive. False
  // if they are not safe yet, in which case nothing that depends on them may leave the process.
  bool flush();
  // Calls back when all events so far are on global.
  void make_durable(Callback<void> done);
  void sync_locally(Callback<void> done);
  // Of the record that will hold the events so far.
  uint64_t position() const { return position_ + (record_.events().empty() ? 0 : 1); }

  // The job clock's physical part.
  Stamp time() const { return Stamp{scheduler_.now().time_since_epoch() + clock_base_}; }
  Duration clock_base() const { return clock_base_; }
  // Later than any stamp given out or seen before.
  Stamp next_stamp() { return last_stamp_ = std::max(time(), last_stamp_ + 1ns); }
  void observe(Stamp stamp) { last_stamp_ = std::max(last_stamp_, stamp); }

 private:
  void take_snapshot();

  Scheduler& scheduler_;
  Journal& journal_;
  State state_;
  uint64_t position_;
  Stamp last_stamp_;
  Duration clock_base_;
  Task on_record_;
  pb::Record record_;
  uint64_t safe_position_;
  Size snapshot_size_;
  Size since_snapshot_;
};

}  // namespace warren

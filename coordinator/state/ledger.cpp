#include "ledger.h"

namespace warren {

Ledger::Ledger(Scheduler& scheduler, Journal& journal, Replayed replayed, Stamp time_of_day,
               Task on_record)
    : scheduler_(scheduler),
      journal_(journal),
      state_(std::move(replayed.state)),
      position_(replayed.position),
      last_stamp_(stamp_from(state_.job().clock())),
      clock_base_(std::max(time_of_day, last_stamp_).time_since_epoch() -
                  scheduler.now().time_since_epoch()),
      on_record_(std::move(on_record)),
      safe_position_(position_) {
  if (replayed.damaged) {
    pb::Event event;
    event.set_lost(kJournalDamage);
    state_.apply(event);
  }
  take_snapshot();
}

void Ledger::record(pb::Event event) {
  event.set_time(raw(time()));
  event.set_stamp(raw(next_stamp()));
  state_.apply(event);
  *record_.add_events() = std::move(event);
  on_record_();
}

bool Ledger::flush() {
  if (!record_.events().empty()) {
    record_.set_position(++position_);
    std::string bytes = encode_record(record_);
    record_.Clear();
    since_snapshot_ += size_of(bytes);
    if (journal_.append(std::move(bytes))) safe_position_ = position_;
    // Snapshots cost a fixed share of the events they replace, however large the job grows.
    if (since_snapshot_ > std::max(16_MiB, snapshot_size_ * 2)) take_snapshot();
  }
  return safe_position_ == position_;
}

void Ledger::take_snapshot() {
  std::string bytes = encode_snapshot(state_, position_);
  snapshot_size_ = size_of(bytes);
  since_snapshot_ = {};
  journal_.replace(std::move(bytes));
}

void Ledger::make_durable(Callback<void> done) {
  flush();
  journal_.make_durable([this, position = position_, done = std::move(done)](Result<void> result) {
    if (result) safe_position_ = std::max(safe_position_, position);
    done(std::move(result));
  });
}

void Ledger::sync_locally(Callback<void> done) {
  if (!flush()) return make_durable(std::move(done));
  journal_.sync_locally(std::move(done));
}

}  // namespace warren

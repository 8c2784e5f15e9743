#include "publishing.h"

#include <fmt/format.h>
#include <spdlog/spdlog.h>

#include "batch_builder.h"
#include "warren/text.h"

namespace warren {
namespace {

// Each batch costs a few syncs, so steps that nobody waits for gather for this long.
constexpr Duration kGathering = 25ms;
constexpr Duration kRetry = 1s;
constexpr const char* kSubject = "publishing";

}  // namespace

Publishing::Publishing(Scheduler& scheduler, Ledger& ledger, Global& global, Facts& facts,
                       Demand& demand, Commits& commits, Drainer& drainer, Task wake)
    : scheduler_(scheduler),
      ledger_(ledger),
      state_(ledger.state()),
      global_(global),
      facts_(facts),
      demand_(demand),
      commits_(commits),
      drainer_(drainer),
      wake_(std::move(wake)),
      alarm_(scheduler, wake_),
      uncertain_through_(state_.last_step()) {}

bool Publishing::is_ready(const pb::Step& step) const {
  const StepId id{step.id()};
  // Readers cannot find the files of a batch that was cut short, so no pause holds that up.
  const bool begun = raw(id) <= state_.job().begun_through();
  return (demand_.is_flowing() || demand_.is_wanted(id) || begun) &&
         id <= facts_.publishable_through() &&
         (!step.has_commit() || (commits_.is_ripe(step) && drainer_.has_drained(step)));
}

Batch Publishing::next_batch() {
  // A pause may have come while a directory's move waited for looks to end.
  if (!state_.log().empty() && !is_ready(state_.log().begin()->second)) facts_.carry_on();
  BatchBuilder builder(state_, global_.paths());
  for (const auto& [id, step] : state_.log()) {
    if (!builder.can_add(step) || !is_ready(step)) break;
    if (builder.moves_directory(step) && !facts_.hold_still()) break;
    builder.add(step);
    commits_.freeze_through(id);
  }
  return std::move(builder).finish();
}

void Publishing::advance() {
  for (const BodyId body : drainer_.take_garbage())
    garbage_.push_back(global_.paths().hidden(body));
  if (busy_ && scheduler_.now() - started_at_ >= kSlowGlobal) {
    demand_.note(kSubject,
                 "global has not answered the publisher for a long time; it is waited for");
  } else if (busy_) {
    alarm_.ring_within(started_at_ + kSlowGlobal - scheduler_.now());
  }
  if (busy_ || (state_.log().empty() && garbage_.empty())) return;
  if (scheduler_.now() < resume_at_) return alarm_.ring_within(resume_at_ - scheduler_.now());

  const auto batch = std::make_shared<Batch>(next_batch());
  batch->garbage = std::exchange(garbage_, {});
  if (batch->actions.empty() && batch->garbage.empty()) return;
  for (Action& action : batch->actions) {
    action.may_repeat = StepId{action.step.id()} <= uncertain_through_;
  }
  if (!batch->actions.empty()) {
    ledger_.record_with(
        [&](pb::Event& event) { event.set_batch_begun(batch->actions.back().step.id()); });
  }
  busy_ = true;
  started_at_ = scheduler_.now();
  alarm_.ring_within(kSlowGlobal);
  drainer_.set_publishing(true);
  const auto done = [this, batch, generation = demand_.generation()](Result<BatchResult> result) {
    finish(*batch, result ? *result : BatchResult{{}, result.error()}, generation);
  };
  ledger_.make_durable([this, batch, done](const Result<void>& durable) {
    if (!durable) return done(durable.error());
    scheduler_.in_background([this, batch] { return global_.publish(*batch); }, done);
  });
}

void Publishing::finish(const Batch& batch, const BatchResult& result, uint64_t generation) {
  for (const pb::Published& published : result.published) {
    if (!published.conflict().empty()) spdlog::warn("{}", published.conflict());
    ledger_.record_with([&](pb::Event& event) { *event.mutable_published() = published; });
  }
  recent_time_ = recent_time_ * 7 / 8 + (scheduler_.now() - started_at_);
  recent_steps_ = recent_steps_ * 7 / 8 + std::ssize(result.published);
  busy_ = false;
  facts_.carry_on();
  wake_();
  if (!result.error) {
    drainer_.set_publishing(false);
    demand_.clear(kSubject);
    const bool behind =
        !state_.log().empty() &&
        ledger_.time() - stamp_from(state_.log().begin()->second.time()) > 4 * kGathering;
    resume_at_ = demand_.has_waiters() || behind ? Instant{} : scheduler_.now() + kGathering;
    return;
  }
  if (result.published.empty() && batch.actions.size() > 1) {
    uncertain_through_ = std::max(uncertain_through_, StepId{batch.actions.back().step.id()});
  }
  garbage_.insert(garbage_.end(), batch.garbage.begin(), batch.garbage.end());
  // A waiter that came meanwhile gets an attempt of its own.
  resume_at_ = generation == demand_.generation() ? scheduler_.now() + kRetry : Instant{};
  const std::string what =
      result.published.size() < batch.actions.size()
          ? quote(state_.display_path(FileId{batch.actions[result.published.size()].step.file()}))
          : "the job's changes";
  demand_.report(kSubject,
                 {result.error->errnum,
                  fmt::format("cannot publish {}: {}; it stays staged, and is tried again", what,
                              result.error->message)},
                 StepId{}, generation);
}

}  // namespace warren

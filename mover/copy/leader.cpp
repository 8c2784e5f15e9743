#include "leader.h"

#include <fmt/format.h>

namespace warren::copying {
namespace {

constexpr WorkerId kOwnWorker{0};
constexpr Duration kProgressInterval = 200ms;
constexpr size_t kMostProblemsShown = 100;

}  // namespace

Leader::Leader(EventLoop& loop, const Plan& plan, Send send)
    : loop_(loop),
      plan_(plan),
      send_(std::move(send)),
      log_(plan.resume_log, plan.roots[0].target),
      dispatcher_(plan, log_.read()),
      worker_(loop, plan, Instant::max(),
              {[this](const msg::Written& written) { on_written(kOwnWorker, written); },
               [this](msg::Outcome& outcome) { on_done(kOwnWorker, outcome); }}),
      dispatch_(loop, [this] { dispatch(); }),
      progress_(loop, [this] { show_progress(); }) {
  join(worker_.introduce(raw(kOwnWorker)));
}

void Leader::on_written(WorkerId worker, const msg::Written& written) {
  log_.append({written.receipts().data(), static_cast<size_t>(written.receipts_size())});
  dispatcher_.on_written(worker, written.task());
  dispatch_.ring_soon();
}

void Leader::on_done(WorkerId worker, msg::Outcome& outcome) {
  log_.note_directory();
  for (const msg::Problem& error : outcome.errors()) report(error.message());
  for (const std::string& warning : outcome.warnings()) report(warning);
  if (plan_.options.on_change) {
    for (const msg::Change& change : outcome.changes())
      plan_.options.on_change(change.verb(), change.path());
  }
  dispatcher_.on_done(worker, outcome, loop_.now());
  dispatch_.ring_soon();
}

void Leader::on_lost(WorkerId worker) {
  dispatcher_.on_lost(worker, loop_.now());
  dispatch_.ring_soon();
}

void Leader::warn(const std::string& message) const {
  if (plan_.options.on_problem) plan_.options.on_problem(message);
}

void Leader::report(const std::string& problem) {
  if (++problems_ <= kMostProblemsShown) warn(problem);
  if (problems_ == kMostProblemsShown + 1) warn("there are more problems, which are not shown");
}

void Leader::dispatch() {
  for (auto& [worker, task] : dispatcher_.assign(loop_.now())) {
    worker == kOwnWorker ? worker_.start(std::move(task)) : send_(worker, *task);
  }
}

void Leader::show_progress() {
  if (dispatcher_.finished()) return;
  plan_.options.on_progress(dispatcher_.schedule().progress());
  progress_.ring_within(kProgressInterval);
}

CopySummary Leader::run() {
  const Instant started = loop_.now();
  dispatch_.ring_soon();
  if (plan_.options.on_progress) progress_.ring_within(kProgressInterval);
  loop_.run_until([this] { return dispatcher_.finished(); });

  CopySummary summary = dispatcher_.summary();
  if (dispatcher_.schedule().has_spared_extras()) {
    warn("deleted nothing, because part of the source could not be read");
  }
  if (summary.failure) {
    if (summary.errors > 1)
      summary.failure->message += fmt::format(" (and {} more)", summary.errors - 1);
  } else {
    const Root& root = plan_.roots[0];
    const auto removed =
        attempt([&] { log_.remove(root.takes_attributes && root.target == plan_.home); });
    if (!removed) {
      warn(removed.error().message);
      summary.failure = removed.error();
      ++summary.errors;
    }
  }
  summary.elapsed = loop_.now() - started;
  return summary;
}

}  // namespace warren::copying

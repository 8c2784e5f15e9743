#include "create_storms.h"

namespace warren {
namespace {

constexpr uint64_t kFewestCreates = 32;
constexpr Duration kLongestGap = 100ms;
// With more for each file, it is the bytes that take the time.
constexpr Size kSmallFile = 64_KiB;

}  // namespace

CreateStorms::CreateStorms(Scheduler& scheduler, const Ledger& ledger, Demand& demand)
    : scheduler_(scheduler),
      ledger_(ledger),
      state_(ledger.state()),
      demand_(demand),
      alarm_(scheduler, [this] { check(); }) {}

void CreateStorms::on_create() {
  const Instant now = scheduler_.now();
  if (now - std::exchange(latest_, now) > kLongestGap) {
    began_ = now;
    creates_ = 0;
  }
  if (++creates_ == kFewestCreates) check();
}

void CreateStorms::check() {
  const Instant now = scheduler_.now();
  Size backlog;
  for (const auto& [node, member] : state_.members()) backlog += member.backlog;
  // Storms that follow each other must not keep the first one's files waiting.
  const bool overdue =
      !state_.log().empty() &&
      ledger_.time() - stamp_from(state_.log().begin()->second.time()) > kLongestYield;
  const bool yields = creates_ >= kFewestCreates && now - latest_ < kLongestGap &&
                      now - began_ < kLongestYield && !overdue && backlog <= kSmallFile * creates_;
  demand_.set_yielding(yields);
  if (yields) alarm_.ring_within(kLongestGap / 2);
}

}  // namespace warren

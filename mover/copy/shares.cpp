#include "shares.h"

#include <cmath>

namespace warren::copying {
namespace {

// What a worker of unknown speed is trusted with. The trust grows by whatever it finishes.
constexpr Size kFirstTrust = 8_MiB;
// Counts as finished by everyone, so that the shares start equal.
constexpr auto kHeadStart = static_cast<double>((1_MiB).bytes);
constexpr std::chrono::duration<double> kMemory = 2s;
constexpr Duration kFadeInterval = 50ms;

}  // namespace

void Shares::leave(WorkerId worker) {
  const Account account = accounts_.extract(worker).mapped();
  total_.held -= account.held;
  total_.recent -= account.recent;
}

void Shares::took(WorkerId worker, Size weight) {
  for (Account* account : {&accounts_.at(worker), &total_}) account->held += weight;
}

void Shares::finished(WorkerId worker, Size weight, bool was_copying) {
  for (Account* account : {&accounts_.at(worker), &total_}) {
    account->held -= weight;
    if (was_copying) account->recent += static_cast<double>(weight.bytes);
  }
}

void Shares::advance(Instant now) {
  if (now - faded_at_ < kFadeInterval) return;
  const double factor = std::exp(-((now - faded_at_) / kMemory));
  faded_at_ = now;
  for (auto& [worker, account] : accounts_) account.recent *= factor;
  total_.recent *= factor;
}

Size Shares::allowance(WorkerId worker, Size waiting) const {
  if (accounts_.size() == 1) return kMaxOffset - Offset{};
  const Account& account = accounts_.at(worker);
  const double share = (account.recent + kHeadStart) /
                       (total_.recent + kHeadStart * static_cast<double>(accounts_.size()));
  const Size limit{
      static_cast<uint64_t>(std::min(share * static_cast<double>((waiting + total_.held).bytes),
                                     account.recent + static_cast<double>(kFirstTrust.bytes)))};
  return account.held == Size{} ? std::max(limit, Size{1}) : limit - std::min(limit, account.held);
}

}  // namespace warren::copying

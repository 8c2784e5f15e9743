#include "busy_directories.h"

#include "warren/lookup.h"

namespace warren {
namespace {

constexpr int kBusyAfter = 8;
constexpr Duration kLongGap = 500ms;
// The least that an NFS client by default trusts what it has cached.
constexpr Duration kTrusted = 3s;
constexpr Duration kListAgain = kTrusted / 2;
// Beyond this, listing costs global more than the lookups would.
constexpr int kMostNames = 50'000;

}  // namespace

BusyDirectories::BusyDirectories(Scheduler& scheduler, List list)
    : scheduler_(scheduler),
      list_(std::move(list)),
      sweep_(scheduler, [this] { forget_quiet_ones(); }) {}

void BusyDirectories::on_made(FileId dir) {
  const Instant now = scheduler_.now();
  Directory& known = directories_[dir];
  if (now - std::exchange(known.last_made, now) > kLongGap) known.made = 0;
  sweep_.ring_within(kTrusted);
  known.made = std::min(known.made + 1, kBusyAfter);
  if (known.made < kBusyAfter || known.too_slow || now < known.listed_at + kListAgain ||
      std::exchange(known.listing, true)) {
    return;
  }
  list_(dir, [=, this](const Result<pb::Listing>& listing) { on_listed(dir, now, listing); });
}

void BusyDirectories::on_listed(FileId dir, Instant asked, const Result<pb::Listing>& listing) {
  Directory& known = directories_.at(dir);
  known.listing = false;
  known.too_slow =
      !listing || listing->names_size() > kMostNames || scheduler_.now() > asked + kListAgain;
  if (known.too_slow) return;
  known.listed_at = asked;
  known.names = {listing->names().begin(), listing->names().end()};
}

bool BusyDirectories::knows_absent(const pb::Name& name) const {
  const Directory* known = lookup(directories_, FileId{name.dir()});
  const Instant now = scheduler_.now();
  return known != nullptr && known->made == kBusyAfter && now < known->last_made + kLongGap &&
         now < known->listed_at + kTrusted && !known->names.contains(name.name());
}

void BusyDirectories::forget_quiet_ones() {
  absl::erase_if(directories_, [quiet_since = scheduler_.now() - kTrusted](const auto& entry) {
    return !entry.second.listing && entry.second.last_made < quiet_since;
  });
  if (!directories_.empty()) sweep_.ring_within(kTrusted);
}

}  // namespace warren

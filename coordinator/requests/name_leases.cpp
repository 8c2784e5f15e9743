#include "name_leases.h"

namespace warren {
namespace {

constexpr Duration kLease = 20ms;
constexpr Duration kClockSlack = 1ms;
// From a lookup to the open that follows it, on a busy node.
constexpr Duration kOpenWindow = 1s;

uint64_t process_of(const Call& call) {
  return uint64_t{raw(call.node)} << 32U | call.request.caller().pid();
}

}  // namespace

NameLeases::NameLeases(Scheduler& scheduler, Ledger& ledger, Sessions& sessions)
    : scheduler_(scheduler), ledger_(ledger), sessions_(sessions), sweep_(scheduler, [this] {
        const Instant stale = scheduler_.now() - kOpenWindow;
        absl::erase_if(latest_, [&](const auto& entry) { return entry.second.at < stale; });
      }) {
  if (ledger.state().epoch() > 0) inherited_until_ = scheduler.now() + kLease + kClockSlack;
  for (const FileId file : ledger.state().held_files()) end_hold_later(file);
}

Duration NameLeases::on_lookup(const Call& call, FileId dir, FileId file) {
  const Instant now = scheduler_.now();
  sweep_.ring_within(kOpenWindow);
  if (!ledger_.state().inode(file).is_directory()) {
    latest_[file].note(process_of(call), now);
    return 0s;
  }
  if (now < latest_[dir].barred_until || now < latest_[file].barred_until) return 0s;
  latest_[dir].note(raw(call.node), now);
  latest_[file].note(raw(call.node), now);
  return kLease;
}

bool NameLeases::have_expired(const CallPtr& call, FileId dir) {
  if (!ledger_.state().inode(dir).is_directory()) return true;
  Instant expiry = inherited_until_;
  if (const Latest* latest = lookup(latest_, dir)) {
    expiry = std::max(expiry, latest->besides(raw(call->node)) + kLease + kClockSlack);
  }
  const Duration left = expiry - scheduler_.now();
  if (left <= 0s) return true;
  latest_[dir].barred_until = expiry + kLease;
  scheduler_.after(left, [this, call] { sessions_.retry(call); });
  return false;
}

bool NameLeases::hold_for_opener(const Call& call, FileId file) {
  const Latest* latest = lookup(latest_, file);
  const Inode& inode = ledger_.state().inode(file);
  if (latest == nullptr || inode.is_directory() || inode.attr.nlink() > 1 ||
      scheduler_.now() - latest->besides(process_of(call)) > kOpenWindow) {
    return false;
  }
  end_hold_later(file);
  return true;
}

void NameLeases::end_hold_later(FileId file) {
  scheduler_.after(kOpenWindow, [this, file] {
    if (const Inode* inode = ledger_.state().find(file); inode != nullptr && inode->held) {
      ledger_.record_with([&](pb::Event& event) { event.set_hold_ended(raw(file)); });
    }
  });
}

}  // namespace warren

#include "reservations.h"

namespace warren {
namespace {
constexpr Duration kBar = 1s;
}

Reservations::Reservations(Scheduler& scheduler, Ledger& ledger, Sessions& sessions)
    : scheduler_(scheduler),
      ledger_(ledger),
      state_(ledger.state()),
      sessions_(sessions),
      watchdog_(scheduler, [this] { check(); }) {}

std::vector<FileId> Reservations::reserved_in(FileId dir, NodeId besides) const {
  std::vector<FileId> files;
  const State::ReservedNames& names = state_.reserved_names();
  for (auto it = names.lower_bound({dir, ""}); it != names.end() && it->first.first == dir; ++it) {
    if (!state_.is_reserved_by(it->second, besides)) files.push_back(it->second);
  }
  return files;
}

bool Reservations::is_unreserved(const CallPtr& call, const pb::Name& name) {
  const FileId file = state_.reserved_at(name);
  return file == FileId{} || have_ended(call, {file});
}

bool Reservations::has_none_in(const CallPtr& call, FileId dir) {
  return have_ended(call, reserved_in(dir, {}));
}

bool Reservations::knows_all_in(const CallPtr& call, FileId dir) {
  return have_ended(call, reserved_in(dir, call->node));
}

bool Reservations::have_ended(const CallPtr& call, const std::vector<FileId>& files) {
  if (files.empty()) return true;
  await(files, [this, call](const Result<void>& result) {
    result ? sessions_.retry(call) : sessions_.refuse(call, result.error());
  });
  return false;
}

void Reservations::await_all(Callback<void> done) {
  std::vector<FileId> files;
  for (const auto& [file, reservation] : state_.reservations()) {
    if (state_.is_present(NodeId{reservation.handle().node()})) files.push_back(file);
  }
  await(files, std::move(done));
}

void Reservations::await(const std::vector<FileId>& files, Callback<void> done) {
  const Join ended(std::move(done));
  const Instant now = scheduler_.now();
  for (const FileId file : files) {
    const pb::Reservation& reservation = state_.reservations().at(file);
    awaited_.try_emplace(file, Awaited{now}).first->second.waiters.push_back(ended.part());
    barred_until_[FileId{reservation.made().name().dir()}] = now + kBar;
    sessions_.orders(NodeId{reservation.handle().node()}).set_end_reservations(true);
    watchdog_.ring_within(kBar);
  }
  ended({});
}

bool Reservations::may_reserve_in(FileId dir) const {
  const Instant* until = lookup(barred_until_, dir);
  return until == nullptr || scheduler_.now() >= *until;
}

// A repeat finds no reservation.
void Reservations::on_claim(NodeId node, const pb::Claim& claim) {
  const FileId file{claim.file()};
  if (!state_.is_reserved_by(file, node)) return;
  ledger_.record_with([&](pb::Event& event) { *event.mutable_claimed() = claim; });
  // Not before the rest of the report is in.
  if (awaited_.contains(file)) scheduler_.soon([this, file] { wake(file, {}); });
}

void Reservations::on_gone(NodeId node) {
  for (const FileId file : state_.reserved_by(node)) on_claim(node, claim_of(file, {}));
}

void Reservations::wake(FileId file, const Result<void>& result) {
  const auto ended = awaited_.extract(file);
  if (ended.empty()) return;
  for (const Callback<void>& waiter : ended.mapped().waiters) waiter(result);
}

void Reservations::check() {
  const Instant now = scheduler_.now();
  absl::erase_if(barred_until_, [now](const auto& entry) { return entry.second <= now; });
  std::vector<std::pair<FileId, NodeId>> overdue;
  for (const auto& [file, awaited] : awaited_) {
    const pb::Reservation* reservation = lookup(state_.reservations(), file);
    if (reservation == nullptr || now - awaited.since < kHeartbeat) continue;
    const NodeId node{reservation->handle().node()};
    if (sessions_.silence(node) >= kNodeTimeout) overdue.emplace_back(file, node);
  }
  for (const auto& [file, node] : overdue) wake(file, sessions_.silence_error(node));
  if (!awaited_.empty() || !barred_until_.empty()) watchdog_.ring_within(kBar);
}

}  // namespace warren

#include "create_ahead.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <fmt/format.h>

namespace warren {
namespace {

// The longest gap in a series. An outsider's file of a reserved name is hidden for twice as long.
constexpr Duration kReservationTime = 50ms;
constexpr size_t kMostSeries = 4096;

bool is_alike(pb::Make create, const pb::Make& reserved) {
  create.set_ahead(true);
  create.set_exclusive(reserved.exclusive());
  create.mutable_open()->set_handle(reserved.open().handle());
  return create.SerializeAsString() == reserved.SerializeAsString();
}

}  // namespace

std::string next_in_series(std::string_view first, std::string_view second) {
  size_t begin = std::ranges::mismatch(first, second).in2 - second.begin();
  while (begin > 0 && absl::ascii_isdigit(second[begin - 1])) --begin;
  const auto number_in = [begin](std::string_view name) {
    return name.substr(begin, name.find_first_not_of("0123456789", begin) - begin);
  };
  const std::string_view suffix = second.substr(begin + number_in(second).size());
  uint32_t from = 0;
  uint32_t to = 0;
  if (first.substr(begin + number_in(first).size()) != suffix ||
      !absl::SimpleAtoi(std::string(number_in(first)), &from) ||
      !absl::SimpleAtoi(std::string(number_in(second)), &to) || to <= from) {
    return {};
  }
  return fmt::format("{}{:0{}}{}", second.substr(0, begin), uint64_t{to} + (to - from),
                     number_in(second).size(), suffix);
}

CreateAhead::CreateAhead(Scheduler& scheduler, Link& link, OpenFiles& files, Writer& writer,
                         Reporter& reporter)
    : scheduler_(scheduler),
      link_(link),
      files_(files),
      writer_(writer),
      reporter_(reporter),
      expiry_(scheduler, [this] { give_up_until(scheduler_.now()); }) {}

std::shared_ptr<const pb::Request> CreateAhead::predict_after(const pb::Request& create) {
  if (!create.make().open().write()) return nullptr;
  if (series_.size() >= kMostSeries) series_.clear();
  const std::string& name = create.make().name().name();
  const Instant now = scheduler_.now();
  Series& series = series_[create.caller().pid()];
  const bool goes_on = name == series.expected && now - series.at < kReservationTime;
  series = {name, next_in_series(series.latest, name), now};
  if (!goes_on || series.expected.empty()) return nullptr;
  auto next = std::make_shared<pb::Request>(create);
  next->mutable_make()->mutable_name()->set_name(series.expected);
  return next;
}

void CreateAhead::reserve(const pb::Request& create) {
  pb::Request request = create;
  request.mutable_make()->set_ahead(true);
  request.mutable_make()->mutable_open()->set_handle(raw(files_.new_handle()));
  const Instant asked = scheduler_.now();
  link_.call(request, [this, request, asked](Result<pb::Reply> reply) {
    if (!reply) return;
    // A slow answer must not use up the time, nor a very late one be trusted.
    const Instant until = std::min(scheduler_.now(), asked + kReservationTime) + kReservationTime;
    const pb::Name& name = request.make().name();
    reservations_[{name.dir(), name.name()}] = {request, std::move(*reply), until};
    expiry_.ring_within(until - scheduler_.now());
  });
}

// What one user may see or do is not for the node to pass on to another.
CreateAhead::Reservations::iterator CreateAhead::find(const pb::Name& name,
                                                      const pb::Caller& caller) {
  if (reservations_.empty()) return reservations_.end();
  const auto found = reservations_.find({name.dir(), name.name()});
  if (found == reservations_.end()) return found;
  const pb::Caller& holder = found->second.create.caller();
  const bool serves = holder.uid() == caller.uid() && holder.gid() == caller.gid() &&
                      scheduler_.now() < found->second.until;
  return serves ? found : reservations_.end();
}

bool CreateAhead::knows_absent(const pb::Request& lookup) {
  return find(lookup.lookup(), lookup.caller()) != reservations_.end();
}

std::optional<OpenFiles::Opened> CreateAhead::claim(const pb::Request& create) {
  const auto found = find(create.make().name(), create.caller());
  if (found == reservations_.end()) return std::nullopt;
  Reservation reserved = std::move(reservations_.extract(found).mapped());
  pb::Reply& reply = reserved.reply;
  const FileId file{reply.file()};
  // The stage holds the create until the coordinator knows of it, as it does a write.
  const std::optional<Stamp> made_at =
      is_alike(create.make(), reserved.create.make()) ? writer_.stage_creation(file) : std::nullopt;
  reporter_.note_claim(file, made_at.value_or(Stamp{}));
  if (!made_at) return std::nullopt;
  reply.mutable_attr()->set_atime(raw(*made_at));
  reply.mutable_attr()->set_mtime(raw(*made_at));
  reply.mutable_attr()->set_ctime(raw(*made_at));
  reply.set_created(true);
  reply.set_alone(true);
  return files_.add(reserved.create.make().open(), nullptr, std::move(reply));
}

void CreateAhead::give_up_all() {
  give_up_until(Instant::max());
  reporter_.send_soon();
}

void CreateAhead::give_up_until(Instant time) {
  for (auto it = reservations_.begin(); it != reservations_.end();) {
    if (it->second.until > time) {
      expiry_.ring_within(it->second.until - time);
      ++it;
      continue;
    }
    reporter_.note_claim(FileId{it->second.reply.file()}, {});
    reporter_.send_soon();
    it = reservations_.erase(it);
  }
}

}  // namespace warren

#pragma once

#include <absl/container/flat_hash_map.h>

#include "writer.h"

namespace warren {

// A lookup, a create and a close are three round trips. Where a thread creates numbered files in
// quick succession, each close also reserves the next name, and the other two need no message.
class CreateAhead {
 public:
  CreateAhead(Scheduler& scheduler, Link& link, OpenFiles& files, Writer& writer,
              Reporter& reporter);

  // Takes note of a create. Returns the one that will probably follow, if any.
  std::shared_ptr<const pb::Request> predict_after(const pb::Request& create);
  void reserve(const pb::Request& create);
  // True if the lookup is of a reserved name, which is nobody's yet.
  bool knows_absent(const pb::Request& lookup);
  // Does the create, if it is just like one that is reserved.
  std::optional<OpenFiles::Opened> claim(const pb::Request& create);
  void give_up_all();

 private:
  struct Series {
    std::string latest;
    std::string expected;
    Instant at;
  };
  struct Reservation {
    pb::Request create;
    pb::Reply reply;
    Instant until;
  };
  using Reservations = absl::btree_map<std::pair<uint64_t, std::string>, Reservation>;

  Reservations::iterator find(const pb::Name& name, const pb::Caller& caller);
  void give_up_until(Instant time);

  Scheduler& scheduler_;
  Link& link_;
  OpenFiles& files_;
  Writer& writer_;
  Reporter& reporter_;
  absl::flat_hash_map<uint32_t, Series> series_;  // By thread.
  Reservations reservations_;
  Alarm expiry_;
};

// The name that continues a series of two, such as "frame-008.png" and "frame-010.png". Empty if
// they differ in anything but one number that grows.
std::string next_in_series(std::string_view first, std::string_view second);

}  // namespace warren

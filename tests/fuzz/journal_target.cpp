// Replaying a journal gives a state or a Failure, even if nonsense has a valid checksum.
#include "coordinator/state/journal.h"
#include "frames.h"
#include "lone_coordinator.h"
#include "targets.h"

namespace warren::fuzz {
namespace {
namespace journals {

enum Kind : uint8_t { kSnapshotPart, kEvent, kRawBytes, kKinds };

// The parts go into the snapshot, and each event into a record, with the right checksums.
std::string assemble(Bytes input) {
  pb::Record snapshot;
  std::string events;
  uint64_t position = 0;
  for (const auto& [kind, bytes] : split_frames(input, kKinds)) {
    pb::Saved part;
    pb::Record record;
    if (kind == kRawBytes) events += bytes;
    if (kind == kSnapshotPart && part.ParseFromString(bytes)) *snapshot.add_snapshot() = part;
    if (kind == kEvent && record.add_events()->ParseFromString(bytes)) {
      record.set_position(++position);
      events += encode_record(record);
    }
  }
  const std::string empty = encode_snapshot({}, 0);
  const std::string header = empty.substr(0, empty.find('\n') + 1);
  return header + (snapshot.snapshot().empty() ? "" : encode_record(snapshot)) + encode_record({}) +
         events;
}

void run(Bytes input) {
  std::ignore = attempt([&] { replay(input); });
  const auto replayed = attempt([&] { return replay(assemble(input)); });
  // A coordinator saves what it has read before anything else.
  if (replayed) encode_snapshot(replayed->state, replayed->position);
}

std::vector<pb::Event> events_in(std::string_view journal) {
  constexpr size_t kFrameSize = 12;
  std::vector<pb::Event> events;
  for (journal.remove_prefix(journal.find('\n') + 1); !journal.empty();) {
    uint32_t length = 0;
    std::memcpy(&length, journal.data(), sizeof length);
    pb::Record record;
    record.ParseFromString(std::string(journal.substr(kFrameSize, le32toh(length))));
    events.insert(events.end(), record.events().begin(), record.events().end());
    journal.remove_prefix(kFrameSize + le32toh(length));
  }
  return events;
}

// Real journals: as they are, as events, and with the first half in a snapshot.
std::vector<std::string> corpus() {
  std::vector<std::string> inputs;
  for (const std::string& conversation : coordinator_target().corpus()) {
    const std::string journal = journal_after(conversation);
    const std::vector<pb::Event> events = events_in(journal);
    inputs.push_back(journal);
    for (const size_t saved : {size_t{0}, events.size() * 2 / 3}) {
      std::string& input = inputs.emplace_back();
      State state;
      for (const pb::Event& event : std::span(events).first(saved)) state.apply(event);
      state.save(
          [&](pb::Saved&& part) { input += frame(kSnapshotPart, part.SerializeAsString()); });
      for (const pb::Event& event : std::span(events).subspan(saved)) {
        input += frame(kEvent, event.SerializeAsString());
      }
    }
  }
  return inputs;
}

}  // namespace journals
}  // namespace

Target journal_target() { return {journals::run, journals::corpus}; }

}  // namespace warren::fuzz

#include "journal.h"

#include <boost/endian/arithmetic.hpp>
#include <cstring>

#include "warren/checksum.h"
#include "warren/posix.h"

namespace warren {
namespace {

constexpr std::string_view kFormat = "warren journal ";
constexpr std::string_view kHeader = "warren journal 1\n";
constexpr int kPartsPerRecord = 256;

struct Frame {
  boost::endian::little_uint32_t length;
  boost::endian::little_uint64_t checksum;
};

// Takes the next record off the front of `bytes`, if a good one is there.
std::optional<pb::Record> take_record(Bytes& bytes, bool only_events) {
  Frame frame{};
  if (bytes.size() < sizeof frame) return std::nullopt;
  std::memcpy(&frame, bytes.data(), sizeof frame);
  if (bytes.size() - sizeof frame < frame.length) return std::nullopt;
  const Bytes payload = bytes.subspan(sizeof frame, frame.length);
  // Every record of events starts with its position's tag, which saves a search most checksums.
  constexpr char kPositionTag = 8;
  if (only_events && (payload.empty() || payload[0] != kPositionTag)) return std::nullopt;
  pb::Record record;
  if (checksum(payload) != frame.checksum ||
      !record.ParseFromArray(payload.data(), static_cast<int>(payload.size()))) {
    return std::nullopt;
  }
  bytes = bytes.subspan(sizeof frame + payload.size());
  return record;
}

// A record with no parts ends the snapshot.
void load_snapshot(Bytes& bytes, Replayed& replayed) {
  for (;;) {
    const auto record = take_record(bytes, false);
    if (!record) fail(EBADMSG, "its snapshot is damaged");
    replayed.position = record->position();
    if (record->snapshot().empty()) break;
    for (const pb::Saved& part : record->snapshot()) replayed.state.load(part);
  }
  for (const auto& [id, body] : replayed.state.bodies()) require_sense(!body.layers.empty());
}

}  // namespace

std::string encode_record(const pb::Record& record) {
  const std::string payload = record.SerializeAsString();
  const Frame frame{static_cast<uint32_t>(payload.size()), checksum(payload)};
  return std::string(reinterpret_cast<const char*>(&frame), sizeof frame) + payload;
}

std::string encode_snapshot(const State& state, uint64_t position) {
  std::string bytes(kHeader);
  pb::Record record;
  record.set_position(position);
  const auto finish_record = [&] {
    bytes += encode_record(record);
    record.clear_snapshot();
  };
  state.save([&](pb::Saved&& part) {
    const bool large = part.has_extents();
    *record.add_snapshot() = std::move(part);
    if (large || record.snapshot_size() == kPartsPerRecord) finish_record();
  });
  if (!record.snapshot().empty()) finish_record();
  finish_record();
  return bytes;
}

Replayed replay(Bytes journal) {
  if (!as_text(journal).starts_with(kHeader)) {
    fail(EBADMSG, as_text(journal).starts_with(kFormat)
                      ? "a later version of warren wrote it; use that version"
                      : "it is not a warren journal");
  }
  journal = journal.subspan(kHeader.size());
  Replayed replayed;
  try {
    load_snapshot(journal, replayed);
    while (const auto record = take_record(journal, true)) {
      if (record->position() != replayed.position + 1)
        fail(EBADMSG, "its records are out of order");
      for (const pb::Event& event : record->events()) replayed.state.apply(event);
      replayed.state.take_changes();
      ++replayed.position;
    }
  } catch (const std::out_of_range&) {
    require_sense(false);  // A record names a node, a file or a step that there is not.
  }
  replayed.whole = journal.empty();
  for (; !journal.empty() && !replayed.damaged; journal = journal.subspan(1)) {
    Bytes rest = journal;
    replayed.damaged = take_record(rest, true).has_value();
  }
  return replayed;
}

}  // namespace warren

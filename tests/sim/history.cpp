#include "history.h"

#include <fmt/format.h>

#include <array>

#include "random.h"

namespace warren::sim {
namespace {

constexpr size_t kPatternPeriod = 1'048'573;

// The period, followed by enough of its repetition for any range.
const std::string& noise() {
  static const std::string kNoise = [] {
    Random random(0);
    std::string period(kPatternPeriod, '\0');
    for (char& byte : period) byte = static_cast<char>(random.between(1, 255));
    return period + period + period;
  }();
  return kNoise;
}

size_t matching_length(const Change& change, Offset at, Bytes seen) {
  static const std::string kZeros((4_MiB).bytes, '\0');
  const char* expected = change.kind == Change::Kind::write
                             ? pattern(change.begin, {at, at + size_of(seen)}).data()
                             : kZeros.data();
  if (std::equal(seen.begin(), seen.end(), expected)) return seen.size();
  return std::mismatch(seen.begin(), seen.end(), expected).first - seen.begin();
}

bool covers(const Change& change, Offset byte) {
  return change.range.begin <= byte && byte < change.range.end;
}

bool reaches(const Change& change, Offset byte) {
  return change.kind != Change::Kind::punch &&
         byte < (change.kind == Change::Kind::resize ? change.range.begin : change.range.end);
}

std::string describe(const std::vector<const Change*>& changes) {
  constexpr std::array kKinds{"write", "resize", "punch", "extension"};
  std::string text;
  for (const Change* change : changes) {
    text += fmt::format(" [{} #{} at {}]", kKinds.at(raw(change->kind)), change->begin,
                        change->range.begin.bytes);
  }
  return text;
}

}  // namespace

Bytes pattern(Tick write, Range range) {
  return Bytes(noise()).subspan((write * 7919 + range.begin.bytes) % kPatternPeriod,
                                range.length().bytes);
}

void History::settle(Tick ended_before, Tick at) {
  for (Change& change : changes_) {
    if (change.end < ended_before) change.settled = std::min(change.settled, at);
  }
}

template <class Matters>
std::vector<const Change*> History::candidates(Owed owed, Matters matters) const {
  std::vector<const Change*> found;
  Tick hidden_before = 0;
  for (const Change& change : changes_) {
    if (!matters(change)) continue;
    found.push_back(&change);
    if (owed.includes(change)) hidden_before = change.begin;
  }
  std::erase_if(found, [&](const Change* change) { return change->end < hidden_before; });
  return found;
}

Result<Tick> History::explain_bytes(const Sight& sight, Owed owed) const {
  Tick proven = 0;
  for (Bytes rest = sight.bytes; !rest.empty();) {
    const Offset at = sight.offset + (size_of(sight.bytes) - size_of(rest));
    Offset until = at + size_of(rest);
    for (const Change& change : changes_) {
      for (const Offset edge : {change.range.begin, change.range.end}) {
        if (edge > at) until = std::min(until, edge);
      }
    }
    const auto sources = candidates(owed, [&](const Change& change) { return covers(change, at); });
    size_t length = 0;
    for (const Change* source : sources) {
      length = matching_length(*source, at, rest.first((until - at).bytes));
      if (length == 0) continue;
      proven = std::max(proven, source->begin);
      break;
    }
    if (length == 0) {
      return Error{EIO, fmt::format("byte {} is {:#x}, but must come from one of{}", at.bytes,
                                    static_cast<uint8_t>(rest[0]), describe(sources))};
    }
    rest = rest.subspan(length);
  }
  return proven;
}

Result<Tick> History::explain_extent(Offset byte, bool exists, Owed owed) const {
  const auto sources = candidates(owed, [&](const Change& change) {
    return change.kind == Change::Kind::resize || reaches(change, byte);
  });
  for (const Change* source : sources) {
    if (reaches(*source, byte) == exists) return source->begin;
  }
  return Error{EIO, fmt::format("the file {} byte {}, but its size must come from one of{}",
                                exists ? "has" : "lacks", byte.bytes, describe(sources))};
}

Result<Tick> History::explain_size(Offset size, Owed owed) const {
  const Result<Tick> not_longer = explain_extent(size, false, owed);
  return !not_longer || size == Offset{} ? not_longer : explain_extent(size - Size{1}, true, owed);
}

Result<Tick> History::explain(const Sight& sight, Owed owed) const {
  const Offset end = sight.offset + size_of(sight.bytes);
  const Result<Tick> nothing = Tick{};
  Tick proven = 0;
  for (const Result<Tick>& part :
       {sight.at_end ? explain_extent(end, false, owed) : nothing,
        sight.bytes.empty() ? nothing : explain_extent(end - Size{1}, true, owed),
        explain_bytes(sight, owed)}) {
    if (!part) return part;
    proven = std::max(proven, *part);
  }
  return proven;
}

}  // namespace warren::sim

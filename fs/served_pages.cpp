#include "served_pages.h"

#include "warren/lookup.h"

namespace warren {
namespace {
constexpr Size kCopyOverhead{64};
}

template <class Visit>
void ServedPages::for_each_page(Offset offset, Bytes data, Visit visit) {
  while (!data.empty()) {
    const Offset page = offset.floor(page_);
    const Bytes part = data.first(std::min<size_t>(data.size(), (page + page_ - offset).bytes));
    visit(page, offset - page, part);
    offset = offset + size_of(part);
    data = data.subspan(part.size());
  }
}

ServedPages::Copy& ServedPages::copy_of(Offset page) {
  const auto [entry, is_new] = copies_.try_emplace(page);
  if (is_new) memory_ += kCopyOverhead;
  entry->second.generation = generation_;
  return entry->second;
}

void ServedPages::store(Copy& copy, Size within, Bytes data) {
  if (copy.bytes.empty()) {
    if (as_text(data).find_first_not_of('\0') == std::string_view::npos) return;
    memory_ += page_;
    if (size_of(data) == page_) return void(copy.bytes = as_text(data));
    copy.bytes.resize(page_.bytes);
  }
  std::copy(data.begin(), data.end(), &copy.bytes[within.bytes]);
}

void ServedPages::on_read(Offset offset, Bytes data) {
  for_each_page(offset, data, [&](Offset page, Size within, Bytes part) {
    Copy& copy = copy_of(page);
    std::fill(copy.bytes.begin(), copy.bytes.end(), '\0');
    store(copy, within, part);
  });
}

void ServedPages::on_write_through(Offset offset, Bytes data) {
  for_each_page(offset, data, [&](Offset page, Size within, Bytes part) {
    if (size_of(part) == page_ || copies_.contains(page)) store(copy_of(page), within, part);
  });
}

std::vector<Range> ServedPages::on_write_back(Offset offset, Bytes data) {
  std::vector<Range> changed;
  const auto add = [&](Range range) {
    if (changed.empty() || changed.back().end != range.begin) changed.push_back(range);
    changed.back().end = range.end;
  };
  for_each_page(offset, data, [&](Offset page, Size within, Bytes part) {
    const Offset begin = page + within;
    Copy* copy = lookup(copies_, page);
    // The kernel got this page before any other node could write, so all of it is current.
    if (copy == nullptr) return add({begin, begin + size_of(part)});
    for (size_t i = 0; i < part.size(); ++i) {
      const char before = copy->bytes.empty() ? '\0' : copy->bytes[within.bytes + i];
      if (part[i] != before) add({begin + Size{i}, begin + Size{i + 1}});
    }
    store(*copy, within, part);
  });
  return changed;
}

void ServedPages::forget_before(uint64_t generation) {
  absl::erase_if(copies_, [&](const auto& entry) {
    const bool old = entry.second.generation < generation;
    if (old) memory_ -= kCopyOverhead + size_of(entry.second.bytes);
    return old;
  });
}

}  // namespace warren

#include "warren/protocol.h"

namespace warren {
namespace {

// Differences wrap around, so that no input overflows.
int64_t difference(uint64_t value, uint64_t previous) {
  return static_cast<int64_t>(value - previous);
}

}  // namespace

void encode(std::span<const Extent> extents, pb::Extents& columns) {
  Extent previous;
  for (const Extent& extent : extents) {
    columns.add_offset(difference(extent.range.begin.bytes, previous.range.end.bytes));
    columns.add_length(extent.range.length().bytes);
    columns.add_node(raw(extent.node));
    columns.add_address(difference(extent.address.bytes, previous.address.bytes));
    columns.add_stamp(difference(raw(extent.stamp), raw(previous.stamp)));
    previous = extent;
  }
}

std::vector<Extent> decode(const pb::Extents& columns) {
  const int count = columns.offset_size();
  require(columns.length_size() == count && columns.node_size() == count &&
              columns.address_size() == count && columns.stamp_size() == count,
          EBADMSG);
  std::vector<Extent> extents;
  extents.reserve(count);
  Extent extent;
  uint64_t stamp = 0;
  for (int row = 0; row < count; ++row) {
    const Offset begin{extent.range.end.bytes + static_cast<uint64_t>(columns.offset(row))};
    const Size length{columns.length(row)};
    require(begin <= kMaxOffset && length > Size{} && length <= kMaxOffset - begin, EBADMSG);
    stamp += static_cast<uint64_t>(columns.stamp(row));
    extent = {{begin, begin + length},
              NodeId{columns.node(row)},
              Address{extent.address.bytes + static_cast<uint64_t>(columns.address(row))},
              stamp_from(static_cast<int64_t>(stamp))};
    require(extent.is_hole() || position_of(extent.address) + length < 4_GiB, EBADMSG);
    extents.push_back(extent);
  }
  return extents;
}

pb::Error encode(const Error& error) {
  pb::Error encoded;
  encoded.set_errnum(error.errnum);
  encoded.set_message(error.message);
  return encoded;
}

Error decode(const pb::Error& error) {
  // The kernel rejects a FUSE reply whose errno is out of range, and leaves its caller waiting.
  const bool sane = error.errnum() > 0 && error.errnum() < 512;
  return {sane ? error.errnum() : EIO, error.message()};
}

pb::Claim claim_of(FileId file, Stamp made_at) {
  pb::Claim claim;
  claim.set_file(raw(file));
  claim.set_made_at(raw(made_at));
  return claim;
}

pb::Name name_in(FileId dir, std::string_view name) {
  pb::Name encoded;
  encoded.set_dir(raw(dir));
  encoded.set_name(name.data(), name.size());
  return encoded;
}

bool same_file(const pb::Identity& a, const pb::Identity& b) {
  const auto agree = [](auto one, auto other) { return one == 0 || other == 0 || one == other; };
  return a.inode() == b.inode() && agree(a.birth(), b.birth()) &&
         agree(a.generation(), b.generation());
}

}  // namespace warren

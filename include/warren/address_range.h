#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

namespace warren {

// An IPv6 address, or an IPv4 one as ::ffff:A.B.C.D. The bytes are in network order, and so
// compare.
using IpAddress = std::array<uint8_t, 16>;

// Reads an address, with or without Lustre's "@tcp". Throws EINVAL.
IpAddress parse_address(std::string_view text);

// The addresses from `first` to `last`, both included.
struct AddressRange {
  IpAddress first{};
  IpAddress last{};
  std::string text;  // As it was written.

  // Reads one address, CIDR, "*", or Lustre's "10.0.[2-3].[0-255]@tcp". Throws EINVAL, also if the
  // brackets leave gaps.
  static AddressRange parse(std::string_view text);

  bool contains(const IpAddress& address) const { return first <= address && address <= last; }
  bool covers(const AddressRange& other) const {
    return first <= other.first && other.last <= last;
  }
  bool overlaps(const AddressRange& other) const {
    return first <= other.last && other.first <= last;
  }
};

}  // namespace warren

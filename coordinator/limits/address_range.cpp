#include "warren/address_range.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>
#include <arpa/inet.h>
#include <fmt/format.h>

#include <bitset>
#include <optional>
#include <vector>

#include "warren/result.h"
#include "warren/text.h"

namespace warren {
namespace {

constexpr size_t kOctets = 4;
constexpr size_t kFirstOctet = sizeof(IpAddress) - kOctets;
constexpr uint32_t kLargestOctet = 255;
constexpr IpAddress kIpv4Prefix{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff};
constexpr size_t kLongestText = 1024;

using Octets = std::bitset<kLargestOctet + 1>;
using Parts = std::vector<std::string>;

// The text before its "@NETWORK".
std::string without_network(std::string_view text) {
  if (text.size() > kLongestText)
    fail(EINVAL, fmt::format("an address or a range has at most {} characters", kLongestText));
  const Parts parts =
      absl::StrSplit(absl::StripAsciiWhitespace(std::string(text)), absl::MaxSplits('@', 1));
  const std::string network = parts.size() == 2 ? absl::AsciiStrToLower(parts[1]) : "tcp";
  if (network != "tcp" && network != "tcp0") {
    fail(EINVAL, fmt::format("{} is not on the network tcp, and warren has no other; write the IP "
                             "addresses that nodes connect from",
                             quote(text)));
  }
  return parts[0];
}

std::optional<IpAddress> read_address(const std::string& text) {
  IpAddress address = kIpv4Prefix;
  const bool valid = text.find('\0') == std::string::npos &&
                     (::inet_pton(AF_INET, text.c_str(), &address[kFirstOctet]) == 1 ||
                      ::inet_pton(AF_INET6, text.c_str(), address.data()) == 1);
  return valid ? std::optional(address) : std::nullopt;
}

std::optional<AddressRange> read_cidr(const std::string& network, const std::string& prefix) {
  const auto address = read_address(network);
  const auto length = parse_number(prefix);
  const size_t bits = 8 * (network.find(':') == std::string::npos ? kOctets : sizeof(IpAddress));
  if (!address || !length || *length > bits) return std::nullopt;
  AddressRange range{*address, *address};
  for (size_t bit = 0; bit < bits - *length; ++bit) {
    const size_t byte = sizeof(IpAddress) - 1 - bit / 8;
    range.first.at(byte) &= ~(1U << bit % 8);
    range.last.at(byte) |= 1U << bit % 8;
  }
  return range;
}

// "7", "*" or "[1,3-9,10-20/2]". None are set if it is something else.
Octets read_octets(const std::string& text) {
  if (text == "*") return Octets().set();
  const bool listed = text.size() > 2 && text.front() == '[' && text.back() == ']';
  if (!listed && !parse_number(text)) return {};
  Octets octets;
  for (const std::string& item :
       Parts(absl::StrSplit(listed ? text.substr(1, text.size() - 2) : text, ','))) {
    const Parts stepped = absl::StrSplit(item, absl::MaxSplits('/', 1));
    const Parts ends = absl::StrSplit(stepped[0], absl::MaxSplits('-', 1));
    const auto low = parse_number(ends.front());
    const auto high = parse_number(ends.back());
    const auto step = stepped.size() == 2 ? parse_number(stepped[1]) : 1U;
    if (!low || !high || !step || *low > *high || *high > kLargestOctet || *step == 0) return {};
    for (uint64_t octet = *low; octet <= *high; octet += *step) octets.set(octet);
  }
  return octets;
}

std::optional<AddressRange> read_brackets(const std::string& text) {
  const Parts parts = absl::StrSplit(text, '.');
  if (parts.size() != kOctets) return std::nullopt;
  AddressRange range{kIpv4Prefix, kIpv4Prefix};
  uint64_t count = 1;
  uint64_t span = 0;
  for (size_t i = 0; i < kOctets; ++i) {
    const Octets octets = read_octets(parts[i]);
    if (octets.none()) return std::nullopt;
    uint8_t& low = range.first.at(kFirstOctet + i);
    uint8_t& high = range.last.at(kFirstOctet + i) = kLargestOctet;
    while (!octets[low]) ++low;
    while (!octets[high]) --high;
    count *= octets.count();
    span = span * octets.size() + (high - low);
  }
  if (count != span + 1)
    fail(EINVAL, quote(text) + " is not contiguous; give each of its parts as a range of its own");
  return range;
}

std::optional<AddressRange> read_range(const std::string& text) {
  if (text == "*") return read_cidr("::", "0");
  if (const auto address = read_address(text)) return AddressRange{*address, *address};
  const Parts cidr = absl::StrSplit(text, '/');
  const bool is_cidr = cidr.size() == 2 && text.find('[') == std::string::npos;
  return is_cidr ? read_cidr(cidr[0], cidr[1]) : read_brackets(text);
}

}  // namespace

IpAddress parse_address(std::string_view text) {
  const std::string scoped = without_network(text);
  const auto address = read_address(scoped.substr(0, scoped.find('%')));
  if (!address) fail(EINVAL, quote(text) + " is not an IP address; write it like 10.0.0.7");
  return *address;
}

AddressRange AddressRange::parse(std::string_view text) {
  std::optional<AddressRange> range = read_range(without_network(text));
  if (!range) {
    fail(EINVAL, quote(text) +
                     " is not a range of addresses; write it like 10.0.0.7, 10.0.2.0/23 or "
                     "10.0.[2-3].[0-255]@tcp");
  }
  range->text = std::string(absl::StripAsciiWhitespace(std::string(text)));
  return *range;
}

}  // namespace warren

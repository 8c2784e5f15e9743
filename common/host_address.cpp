#include "warren/host_address.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>

#include <array>
#include <memory>

#include "warren/posix.h"

namespace warren {
namespace {

bool is_loopback(in_addr address) { return ntohl(address.s_addr) >> 24U == IN_LOOPBACKNET; }

std::string dotted(in_addr address) {
  std::array<char, INET_ADDRSTRLEN> text{};
  return ::inet_ntop(AF_INET, &address, text.data(), text.size());
}

in_addr address_of(const sockaddr* socket) {
  return reinterpret_cast<const sockaddr_in*>(socket)->sin_addr;
}

std::optional<in_addr> look_up(const std::string& host) {
  const addrinfo hints{.ai_family = AF_INET, .ai_socktype = SOCK_STREAM};
  addrinfo* named = nullptr;
  if (::getaddrinfo(host.c_str(), nullptr, &hints, &named) != 0) return std::nullopt;
  const in_addr address = address_of(named->ai_addr);
  ::freeaddrinfo(named);
  return address;
}

std::string short_name(const std::string& host) { return host.substr(0, host.find('.')); }

}  // namespace

std::string public_address() {
  if (const auto named = look_up(host_name()); named && !is_loopback(*named)) return dotted(*named);
  ifaddrs* first = nullptr;
  check(::getifaddrs(&first), "getifaddrs");
  const std::unique_ptr<ifaddrs, decltype(&::freeifaddrs)> interfaces(first, ::freeifaddrs);
  for (const ifaddrs* at = first; at != nullptr; at = at->ifa_next) {
    if (at->ifa_addr != nullptr && at->ifa_addr->sa_family == AF_INET &&
        (at->ifa_flags & IFF_UP) != 0 && !is_loopback(address_of(at->ifa_addr))) {
      return dotted(address_of(at->ifa_addr));
    }
  }
  fail(EADDRNOTAVAIL, "this host has no address that others could reach; give --listen one");
}

std::string as_others_see(const std::string& host) {
  if (short_name(host) != short_name(host_name()) || short_name(host) == "localhost") return host;
  const auto named = look_up(host);
  if (!named || !is_loopback(*named)) return host;
  const auto address = attempt(public_address);
  return address ? *address : host;
}

}  // namespace warren

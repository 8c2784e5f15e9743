#include "job_config.h"

#include <fmt/format.h>
#include <netdb.h>

#include <set>
#include <sstream>

#include "cli/launcher.h"
#include "cli/nodemap/commands.h"
#include "warren/text.h"

namespace warren {
namespace {

toml::table& table_in(toml::table& parent, std::string_view name) {
  return *parent.emplace<toml::table>(name).first->second.as_table();
}

std::set<std::string> addresses_of(const std::string& host) {
  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* first = nullptr;
  if (const int error = ::getaddrinfo(host.c_str(), nullptr, &hints, &first); error != 0) {
    fail(ENOENT,
         fmt::format("--confine needs the address of {}: {}", quote(host), ::gai_strerror(error)));
  }
  const std::unique_ptr<addrinfo, decltype(&::freeaddrinfo)> all(first, ::freeaddrinfo);
  std::set<std::string> addresses;
  for (const addrinfo* at = first; at != nullptr; at = at->ai_next) {
    std::array<char, NI_MAXHOST> text{};
    ::getnameinfo(at->ai_addr, at->ai_addrlen, text.data(), text.size(), nullptr, 0,
                  NI_NUMERICHOST);
    if (std::strchr(text.data(), '%') == nullptr) addresses.insert(text.data());
  }
  return addresses;
}

}  // namespace

JobConfig::JobConfig(const ServiceArguments& arguments, const Account& user)
    : root_(ConfigFile(arguments.config).root()) {
  root_.insert_or_assign("service", toml::table{{"user", user.name}, {"group", user.gid}});
  for (const char* command : {"mount", "dw"}) {
    toml::table& table = table_in(root_, command);
    table.insert_or_assign("job", arguments.job);
    table.insert_or_assign("node", arguments.node);
    table.insert_or_assign("stage", arguments.stage.native());
  }
  toml::table& coordinator = table_in(root_, "coordinator");
  coordinator.insert_or_assign("job", arguments.job);
  coordinator.insert_or_assign("state", arguments.stage.native());
  if (arguments.hosts.size() == 1 && !root_["defaults"]["listen"])
    coordinator.insert("listen", listen_endpoint(true));
  if (arguments.confine && arguments.node == arguments.hosts.front()) confine(arguments);
}

// Each of the site's nodemaps keeps only the job's addresses, and all others are denied. These are
// persistent nodemaps, so there is no moment after a start or a restart without them.
void JobConfig::confine(const ServiceArguments& arguments) {
  CoordinatorOptions site;
  if (root_.contains(kNodemapTable)) load_nodemaps(arguments.config, site);
  // This host's name may stand for a loopback address.
  std::set<std::string> addresses{"127.0.0.1"};
  if (const auto own = attempt(public_address)) addresses.insert(*own);
  for (const std::string& host : arguments.hosts) addresses.merge(addresses_of(host));

  toml::table confined{{kDefaultNodemap, toml::table{{"deny_mount", true}}}};
  for (const std::string& address : addresses) {
    const Nodemap& nodemap = site.nodemaps.classify(parse_address(address));
    toml::table& table = table_in(confined, nodemap.parent.empty() ? "job_hosts" : nodemap.name);
    if (table.empty()) {
      for (const auto& [name, value] : properties_of(nodemap.rules)) table.insert(name, value);
      for (const IdKind kind : {IdKind::user, IdKind::group}) {
        toml::array mappings;
        for (const std::string& one : mappings_of(nodemap.rules, kind)) mappings.push_back(one);
        table.insert(kind == IdKind::user ? "uid_map" : "gid_map", std::move(mappings));
      }
    }
    table.emplace<toml::array>("ranges").first->second.as_array()->push_back(address);
  }
  root_.insert_or_assign(kNodemapTable, std::move(confined));
}

std::string JobConfig::with(const JobRequest& request, const Path& script) const {
  toml::table root = root_;
  for (const char* command : {"mount", "coordinator", "dw"})
    table_in(root, command).insert_or_assign("global", request.global.native());
  table_in(root, "dw").insert_or_assign("dw-script", script.native());
  // What the service has decided stays as it is, whatever the admin lets users set.
  for (const auto& [option, value] : request.options) {
    if (option == "global" || option == "job" || option == "node" || option == "stage")
      fail(EINVAL, "a job cannot set " + option);
    table_in(root, "mount").insert_or_assign(option, value);
  }
  std::ostringstream text;
  text << toml::toml_formatter(root, toml::format_flags::allow_unicode_strings) << '\n';
  try {
    if (toml::parse(text.str()) == root) return text.str();
  } catch (const toml::parse_error&) {
    // As below.
  }
  fail(EILSEQ, quote(request.global.native()) + " or an option is not UTF-8; choose another");
}

}  // namespace warren

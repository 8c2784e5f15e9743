#include "faults/hosts.h"

#include <fmt/core.h>
#include <sched.h>
#include <unistd.h>

namespace warren::testing {

void take_host_name(int host) {
  const std::string name = fmt::format("host-{}", host);
  checked(unshare(CLONE_NEWUTS), "unshare the host name");
  checked(sethostname(name.data(), name.size()), "sethostname");
}

PrivateNetwork::PrivateNetwork(int nodes) : switch_host_(nodes) {
  for (int host = 0; host <= nodes; ++host) {
    holders_.emplace_back([] {
      checked(unshare(CLONE_NEWNET), "unshare the network");
      announce("ready");
      wait_to_be_killed();
    });
    holders_.back().await_output("ready");
  }
  const auto configure = [&](int host) {
    ip(host,
       fmt::format("address add {}/24 dev eth0\nlink set eth0 up\nlink set lo up", address(host)));
  };
  // Left to itself, a bridge changes its hardware address as ports come and go.
  ip(switch_host_, "link add eth0 address 02:00:00:00:00:01 type bridge");
  configure(switch_host_);
  for (int node = 0; node < nodes; ++node) {
    ip(switch_host_, fmt::format("link add port{} up master eth0 type veth peer name eth0 netns {}",
                                 node, holders_[node].pid()));
    configure(node);
  }
}

std::string PrivateNetwork::address(int host) { return fmt::format("192.0.2.{}", host + 1); }

void PrivateNetwork::enter(int host) const {
  const File space(proc_directory(holders_.at(host).pid()) / "ns/net", O_RDONLY);
  checked(setns(space.fd(), CLONE_NEWNET), "enter a network namespace");
  take_host_name(host);
}

void PrivateNetwork::cut_off(int node) const {
  ip(switch_host_, fmt::format("link set port{} nomaster", node));
}

void PrivateNetwork::isolate(int node) const {
  ip(switch_host_, fmt::format("link set port{} type bridge_slave isolated on", node));
}

void PrivateNetwork::heal(int node) const {
  ip(switch_host_,
     fmt::format("link set port{0} master eth0\nlink set port{0} type bridge_slave isolated off",
                 node));
}

void PrivateNetwork::ip(int host, const std::string& commands) const {
  must_run({.arguments = {"sh", "-c", R"(echo "$0" | ip -batch -)", commands},
            .prepare = [&] { enter(host); }});
}

}  // namespace warren::testing

// Makes processes on one machine look like separate hosts. All of this needs root.
#pragma once

#include <deque>

#include "support/process.h"

namespace warren::testing {

// For JobOptions::prepare_host: the calling process gets the host name `host-N`.
void take_host_name(int host);

// A network namespace for each node, joined by a bridge in the coordinator's. Nothing leads out of
// them, and they end with the processes in them.
class PrivateNetwork {
 public:
  explicit PrivateNetwork(int nodes);

  [[nodiscard]] static std::string address(int host);
  // For JobOptions::prepare_host.
  void enter(int host) const;

  // Packets vanish without a word to their sender, as when a switch fails.
  void cut_off(int node) const;
  // The node still reaches the coordinator, but no other node for which this was called.
  void isolate(int node) const;
  void heal(int node) const;

 private:
  void ip(int host, const std::string& commands) const;

  int switch_host_;
  std::deque<Process> holders_;
};

}  // namespace warren::testing

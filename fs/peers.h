#pragma once

#include <map>

#include "fs/stage/stage.h"
#include "partner_store.h"
#include "warren/network.h"

namespace warren {

// Staged data between nodes: serves this node's, and gathers everyone's.
class Peers final : public Fragments {
 public:
  Peers(Scheduler& scheduler, Network& network, const std::string& listen, Stage& stage);

  std::string endpoint() const { return listener_->endpoint(); }
  void set_identity(uint64_t job_nonce, NodeId self);
  void gather(std::span<const Extent> extents, const Sources& sources,
              Callback<Slices> done) override;
  void replicate(const std::string& endpoint, pb::Replica replica, Callback<void> done);
  // Views and grants that name the old endpoint go on working.
  void on_moved(const pb::Moved& moved);

 private:
  using Answer = Callback<std::shared_ptr<std::string>>;
  struct Question {
    std::string message;
    Answer answer;
  };
  struct Peer {
    std::unique_ptr<Connection> connection;
    std::map<uint64_t, Question> questions;
    Instant last_progress;
  };

  struct Fetch {
    std::string node_name;
    std::vector<Extent> extents;
    Callback<Slices> done;
  };
  using Holder = std::pair<uint32_t, std::string>;  // Whose data, and at which endpoint.

  void send_fetches();
  void fetch(const Holder& holder, std::vector<Fetch> batch);
  void ask(const std::string& endpoint, pb::PeerRequest& request, Answer answer);
  void on_reply(Peer& peer, Bytes message);
  void check_progress();
  void abandon(const std::string& endpoint);
  void serve(const std::string& route, Bytes message);
  std::string read_for_peer(const pb::PeerRequest& request);

  Scheduler& scheduler_;
  Network& network_;
  Stage& stage_;
  PartnerStore copies_;
  uint64_t job_nonce_ = 0;
  NodeId self_{};
  std::unique_ptr<Listener> listener_;
  std::map<std::string, Peer> peers_;
  uint64_t last_question_ = 0;
  std::map<Holder, std::vector<Fetch>> fetches_;
  std::map<Holder, std::string> forwards_;
  Alarm fetch_alarm_;
  Alarm watchdog_;
};

}  // namespace warren

#include <fmt/format.h>

#include "../backing.h"
#include "leader.h"
#include "line.h"
#include "team.h"
#include "warren/network.h"
#include "warren/text.h"

namespace warren::copying {
namespace {

constexpr Duration kPatienceForTasks = 60s;
constexpr Duration kPatienceForGoodbyes = 3s;
// Longer than a lease, by enough for the writes that began under it to end.
constexpr Duration kSilenceBeforeLoss = 2 * kWriteLease;

// The leader's end of the network.
class TeamLeader {
 public:
  TeamLeader(const Plan& plan, CopyTeam& team)
      : plan_(plan),
        team_(team),
        key_(JobKey::generate()),
        network_(make_curve_network(loop_, key_)),
        listener_(network_->listen(
            team.endpoint_to_listen_on(),
            [this](const std::string& route, Bytes packet) { receive(route, packet); })) {}

  CopySummary run() {
    gather();
    CopySummary summary;
    if (disagreement_) {
      summary.failure = disagreement_;
    } else {
      summary = lead();
    }
    dismiss(summary.failure);
    if (disagreement_) throw Failure(*disagreement_);
    return summary;
  }

 private:
  struct Follower {
    Follower(Scheduler& scheduler, Listener& listener)
        : line(scheduler, 0,
               [this, &listener](std::string packet) { listener.send(route, std::move(packet)); }) {
    }

    std::string route;
    Line line;
    std::optional<msg::Join> join;
    // Counted in checks, so that time for which the leader itself stood still is not held against
    // it.
    Duration silence{};
    bool gone = false;
  };

  void wait_for(Duration patience, const std::function<bool()>& condition) {
    const Instant deadline = loop_.now() + patience;
    loop_.after(patience, [] {});
    loop_.run_until([&] { return condition() || loop_.now() >= deadline; });
  }

  void gather() {
    const Path home = plan_.home / ".";
    with_owner_access(home, [&] { team_.announce(home, {listener_->endpoint(), key_}); });
    wait_for(kPatienceForTasks, [this] { return joined_ + 1 == team_.size(); });
    with_owner_access(home, [this] { team_.withdraw_announcement(); });
    gathering_ = false;
  }

  CopySummary lead() {
    leader_.emplace(loop_, plan_, [this](WorkerId worker, const msg::Task& task) {
      msg::Message message;
      *message.mutable_task() = task;
      followers_.at(raw(worker)).line.send(message);
    });
    if (joined_ + 1 < team_.size()) {
      leader_->warn(fmt::format(
          "only {} of {} tasks came; if the others do not run this command, give --alone",
          joined_ + 1, team_.size()));
    }
    for (auto& [rank, follower] : followers_) {
      if (follower.join) leader_->join(*follower.join);
      follower.gone = !follower.join;
    }
    check_silence();
    return leader_->run();
  }

  void dismiss(const std::optional<Error>& failure) {
    dismissed_ = true;
    msg::Message message;
    message.mutable_verdict();
    if (failure) {
      message.mutable_verdict()->mutable_failure()->set_errnum(failure->errnum);
      message.mutable_verdict()->mutable_failure()->set_message(failure->message);
    }
    for (auto& [rank, follower] : followers_) {
      if (!follower.gone) follower.line.send(message);
    }
    wait_for(kPatienceForGoodbyes, [this] {
      return std::ranges::all_of(followers_, [](const auto& entry) { return entry.second.gone; });
    });
  }

  void check_silence() {
    if (dismissed_) return;
    for (auto& [rank, follower] : followers_) {
      if (follower.gone || (follower.silence += kPingInterval) <= kSilenceBeforeLoss) continue;
      follower.gone = true;
      follower.line.hang_up();
      leader_->warn(fmt::format("task {} on {} has gone silent; the others take over its share",
                                rank, quote(follower.join->host())));
      leader_->on_lost(WorkerId{rank});
    }
    loop_.after(kPingInterval, [this] { check_silence(); });
  }

  void receive(const std::string& route, Bytes bytes) {
    const pb::Packet packet = parse_packet(bytes);
    // A task that only looks for a live leader sends no rank.
    if (packet.session() == 0 || packet.session() >= team_.size()) {
      return listener_->send(route, refusal_packet());
    }
    const auto rank = static_cast<unsigned>(packet.session());
    if (gathering_) followers_.try_emplace(rank, loop_, *listener_);
    const auto found = followers_.find(rank);
    if (found == followers_.end() || found->second.gone) {
      return listener_->send(route, refusal_packet());
    }
    Follower& follower = found->second;
    follower.route = route;
    follower.silence = {};
    for (auto& message : follower.line.receive(packet)) handle(WorkerId{rank}, follower, message);
  }

  void handle(WorkerId worker, Follower& follower, msg::Message& message) {
    if (message.has_join()) {
      follower.join = message.join();
      ++joined_;
      if (message.join().plan() == plan_.fingerprint) return;
      disagreement_ = Error{
          EINVAL,
          fmt::format("task {} on {} has other options or sees other source files than task 0; "
                      "for a copy by each task, give --alone",
                      raw(worker), quote(message.join().host()))};
    } else if (message.has_ping()) {
      follower.line.send(message);
    } else if (message.has_goodbye()) {
      follower.gone = true;
      listener_->send(follower.route, refusal_packet());
    } else if (leader_ && message.has_written()) {
      leader_->on_written(worker, message.written());
    } else if (leader_ && message.has_outcome()) {
      leader_->on_done(worker, *message.mutable_outcome());
    }
  }

  const Plan& plan_;
  CopyTeam& team_;
  EventLoop loop_;
  JobKey key_;
  std::unique_ptr<Network> network_;
  std::unique_ptr<Listener> listener_;
  std::map<unsigned, Follower> followers_;
  unsigned joined_ = 0;
  bool gathering_ = true;
  bool dismissed_ = false;
  std::optional<Error> disagreement_;
  std::optional<Leader> leader_;
};

}  // namespace

CopySummary lead_team(const Plan& plan, CopyTeam& team) { return TeamLeader(plan, team).run(); }

}  // namespace warren::copying

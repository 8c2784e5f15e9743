#include "line.h"
#include "team.h"
#include "warren/network.h"
#include "worker.h"

namespace warren::copying {
namespace {

constexpr Duration kPatienceForLeader = 30s;
// The leader waits a little for the goodbye, so this only saves it that wait.
constexpr Duration kTimeForGoodbye = 100ms;

// A worker at the other end of the network from its leader.
class Follower {
 public:
  Follower(const Plan& plan, unsigned rank, const CopyTeam::Contact& contact)
      : network_(make_curve_network(loop_, contact.key)),
        connection_(network_->connect(contact.endpoint, [this](Bytes packet) { receive(packet); })),
        line_(loop_, rank, [this](std::string packet) { connection_->send(std::move(packet)); }),
        worker_(loop_, plan, Instant{},
                {[this](const msg::Written& written) {
                   send([&](msg::Message& message) { *message.mutable_written() = written; });
                 },
                 [this](msg::Outcome& outcome) {
                   send([&](msg::Message& message) { message.mutable_outcome()->Swap(&outcome); });
                 }}) {
    send([&](msg::Message& message) { *message.mutable_join() = worker_.introduce(rank); });
  }

  CopySummary run() {
    ping();
    loop_.run_until([this] { return verdict_ || refused_ || silence_ > kPatienceForLeader; });
    worker_.lease().revoke();
    if (verdict_) {
      send([](msg::Message& message) { message.set_goodbye(true); });
      loop_.after(kTimeForGoodbye, [this] { refused_ = true; });
      loop_.run_until([this] { return refused_; });
    }
    // What fails from here on is no news to anyone.
    leaving_ = true;
    loop_.run_until([this] { return worker_.is_idle(); });
    if (!verdict_) {
      fail(ETIMEDOUT, refused_ ? "task 0 gave up waiting for this task, and goes on without it"
                               : "task 0 has gone silent; run the same command again to resume");
    }
    CopySummary summary;
    if (verdict_->has_failure()) {
      summary.failure = Error{verdict_->failure().errnum(), verdict_->failure().message()};
    }
    return summary;
  }

 private:
  void send(const std::function<void(msg::Message&)>& fill) {
    if (leaving_) return;
    msg::Message message;
    fill(message);
    line_.send(message);
  }

  void ping() {
    send([this](msg::Message& message) {
      message.set_ping(loop_.now().time_since_epoch().count());
    });
    silence_ += kPingInterval;
    loop_.after(kPingInterval, [this] { ping(); });
  }

  void receive(Bytes bytes) {
    const pb::Packet packet = parse_packet(bytes);
    silence_ = {};
    refused_ |= packet.has_refusal();
    for (auto& message : line_.receive(packet)) handle(message);
  }

  void handle(msg::Message& message) {
    if (leaving_) return;
    if (message.has_ping()) worker_.lease().extend(Instant(Duration(message.ping())) + kWriteLease);
    if (message.has_task()) worker_.start(std::shared_ptr<const msg::Task>(message.release_task()));
    if (message.has_verdict()) verdict_ = message.verdict();
  }

  EventLoop loop_;
  std::unique_ptr<Network> network_;
  std::unique_ptr<Connection> connection_;
  Line line_;
  Worker worker_;
  Duration silence_{};
  std::optional<msg::Verdict> verdict_;
  bool refused_ = false;
  bool leaving_ = false;
};

}  // namespace

CopySummary follow_leader(const Plan& plan, CopyTeam& team) {
  return Follower(plan, team.rank(), team.find_leader(plan.home)).run();
}

}  // namespace warren::copying

#include "sessions.h"

#include <fmt/format.h>
#include <spdlog/spdlog.h>

#include "warren/global_dir.h"
#include "warren/text.h"

namespace warren {
namespace {

// These must not take effect twice, so their answers are journalled along with their events.
bool changes_the_job(const pb::Request& request) {
  switch (request.operation_case()) {
    case pb::Request::kSetAttr:
    case pb::Request::kMake:
    case pb::Request::kLink:
    case pb::Request::kRemove:
    case pb::Request::kRename:
    case pb::Request::kSetXattr:
    case pb::Request::kOpen:
    case pb::Request::kAllocate:
    case pb::Request::kPause:
    case pb::Request::kRecovered:
      return true;
    case pb::Request::kClose:
      return !request.close().last();
    case pb::Request::kLock:
      return !request.lock().test_only();
    default:
      return false;
  }
}

}  // namespace

Sessions::Session::Session(Sessions& owner, Instant now)
    : channel(owner.scheduler_,
              [this, &owner](pb::Packet& packet) { owner.transmit(route, id, packet); }),
      last_heard(now) {}

Sessions::Sessions(Scheduler& scheduler, Ledger& ledger, Options options, Send send,
                   Observer& observer)
    : scheduler_(scheduler),
      ledger_(ledger),
      options_(std::move(options)),
      send_(std::move(send)),
      observer_(observer),
      started_(scheduler.now()),
      pulsed_at_(started_),
      pulse_(scheduler, [this] { pulse(); }) {
  pulse();
}

Duration Sessions::stall() const {
  return std::max<Duration>(scheduler_.now() - pulsed_at_ - kHeartbeat, 0s);
}

void Sessions::pulse() {
  const Instant now = scheduler_.now();
  if (const Duration missed = stall(); missed > 0s) {
    started_ += missed;
    for (auto& [node, known] : sessions_)
      known.last_heard = std::min(known.last_heard + missed, now);
  }
  pulsed_at_ = now;
  pulse_.ring_within(kHeartbeat * 3 / 4);
}

Sessions::Session& Sessions::session(NodeId node) {
  return sessions_.try_emplace(node, *this, started_).first->second;
}

void Sessions::transmit(const std::string& route, uint64_t session_id, pb::Packet& packet) {
  packet.set_version(kWireVersion);
  packet.set_session(session_id);
  packet.set_epoch(ledger_.state().epoch());
  packet.set_sent_at(raw(ledger_.time()));
  packet.set_stamp(raw(ledger_.next_stamp()));
  send_(route, packet.SerializeAsString());
}

void Sessions::receive(const std::string& route, Bytes message) {
  pb::Packet packet;
  if (!packet.ParseFromArray(message.data(), static_cast<int>(message.size()))) {
    spdlog::warn("ignored a malformed message");
    return;
  }
  if (packet.has_hello()) return greet(route, packet);
  const NodeId* node = lookup(by_session_id_, packet.session());
  if (node == nullptr || packet.epoch() != ledger_.state().epoch()) {
    pb::Packet unknown;  // Makes the node greet again, and so learn where it stands.
    unknown.mutable_refusal()->set_temporary(true);
    return transmit(route, packet.session(), unknown);
  }
  Session& from = session(*node);
  from.route = route;
  from.last_heard = scheduler_.now();
  ledger_.observe(stamp_from(packet.stamp()));
  from.channel.receive(packet);
  for (const NodeId sender = *node; const std::string& body : packet.bodies()) accept(sender, body);
}

void Sessions::greet(const std::string& route, const pb::Packet& packet) {
  pb::Packet answer;
  const NodeId* known = lookup(by_session_id_, packet.session());
  const Result<NodeId> node = attempt([&] {
    if (packet.version() != kWireVersion) {
      fail(EPROTO, "the coordinator runs another version of warren; use one version in a job");
    }
    return known != nullptr ? *known : admit(packet.hello());
  });
  if (!node) {
    *answer.mutable_refusal()->mutable_error() = encode(node.error());
    answer.mutable_refusal()->set_temporary(node.error().errnum == EBUSY);
    return transmit(route, packet.session(), answer);
  }
  Session& greeted = session(*node);
  greeted.id = packet.session();
  greeted.route = route;
  greeted.last_heard = scheduler_.now();
  by_session_id_[greeted.id] = *node;
  ledger_.observe(stamp_from(packet.stamp()));
  if (!greeted.outbox.empty()) with_output_.push_back(*node);
  observer_.on_output();
  if (!ledger_.flush()) return;  // The node greets again until it is answered.

  const Member& member = ledger_.state().member(*node);
  pb::Welcome& welcome = *answer.mutable_welcome();
  welcome.set_node(raw(*node));
  welcome.set_job_nonce(ledger_.state().job().job_nonce());
  welcome.set_clock_domain(options_.clock_domain);
  welcome.set_clock_base(ledger_.clock_base().count());
  welcome.set_reported_through(raw(member.reported_through));
  welcome.set_last_segment(raw(member.last_segment));
  welcome.set_max_file_size(options_.max_file_size.bytes);
  transmit(route, greeted.id, answer);
}

NodeId Sessions::admit(const pb::Hello& hello) {
  const State& state = ledger_.state();
  check_label("node name", hello.profile().name());
  const pb::Profile profile = observer_.on_greeting(hello.profile());
  if (hello.job() != options_.job) {
    fail(EINVAL, fmt::format("the coordinator serves job {}, not {}; check --job and --coordinator",
                             quote(options_.job), quote(hello.job())));
  }
  if (hello.job_nonce() != 0 && hello.job_nonce() != state.job().job_nonce()) {
    fail(ESTALE,
         "the stage belongs to an earlier job of this name, whose journal the coordinator does not "
         "have; check --global and --state, or use another --job");
  }
  if (hello.journal_position() > ledger_.position()) {
    fail(ESTALE,
         "the coordinator has lost the end of its journal; stop the job and run `warren recover`");
  }
  NodeId node{};
  for (const auto& [id, member] : state.members()) {
    if (member.profile.stage() == profile.stage()) {
      node = id;
    } else if (member.profile.name() == profile.name() && member.presence == pb::PRESENT) {
      if (silence(id) < kSilenceBeforeDeath) {
        fail(EBUSY, fmt::format("the job already has a node named {}, on {}; choose another --node",
                                quote(profile.name()), quote(member.profile.host())));
      }
      observer_.on_supplanted(id);
    }
  }
  if (node == NodeId{}) {
    node = NodeId{static_cast<uint32_t>(state.members().size() + 1)};
  } else if (const Member& member = state.member(node);
             profile.incarnation() <= member.profile.incarnation()) {
    const bool current = profile.incarnation() == member.profile.incarnation();
    // A node that has left may not have heard so yet.
    if (current && member.presence != pb::DEAD) return node;
    fail(ESTALE, current ? "this node was declared dead; mount it again to rejoin the job"
                         : "a later process has taken over this node's stage");
  }
  end(node);
  announce_move(node, profile.endpoint());
  ledger_.record_with([&](pb::Event& event) {
    event.mutable_joined()->set_node(raw(node));
    *event.mutable_joined()->mutable_profile() = profile;
  });
  observer_.on_restart(node);
  return node;
}

// Otherwise the others would wait for an answer from its old port.
void Sessions::announce_move(NodeId node, const std::string& endpoint) {
  const Member* known = lookup(ledger_.state().members(), node);
  if (known == nullptr || known->profile.endpoint() == endpoint) return;
  for (const auto& [other, member] : ledger_.state().members()) {
    if (member.presence != pb::PRESENT || !has_greeted(other)) continue;
    pb::Moved& moved = *orders(other).add_moved();
    moved.set_node(raw(node));
    moved.set_from(known->profile.endpoint());
    moved.set_to(endpoint);
  }
}

void Sessions::end(NodeId node) {
  Session& ended = session(node);
  by_session_id_.erase(std::exchange(ended.id, 0));
  ended.channel.reset();
  ended.outbox.clear();
  for (const auto& [id, call] : std::exchange(ended.calls, {})) call->answered = true;
}

void Sessions::accept(NodeId node, const std::string& body) {
  const auto call = std::make_shared<Call>();
  call->node = node;
  call->limited = ledger_.state().member(node).profile.has_limits();
  const Result<void> reported = attempt([&] {
    require(call->request.ParseFromString(body), EBADMSG);
    if (call->limited) observer_.on_limited_request(*call);
    observer_.on_report(node, call->request);
  });
  if (!reported) {
    spdlog::warn("refused a malformed request from {}", name_of(node));
    return refuse(call, reported.error());
  }
  call->request.clear_report();
  const RequestId id{call->request.id()};
  if (const std::string* earlier = lookup(ledger_.state().member(node).answers, id)) {
    pb::Reply& reply = *queue(node).mutable_reply();
    reply.ParseFromString(*earlier);
    reply.set_id(raw(id));
    reply.set_journal_position(ledger_.position());
    return;
  }
  retry(call);
  if (!call->answered) session(node).calls[id] = call;
}

void Sessions::retry(const CallPtr& call) {
  if (call->answered) return;
  if (const auto result = attempt([&] { observer_.on_call(call); }); !result) {
    refuse(call, result.error());
  }
}

void Sessions::answer(const CallPtr& call, pb::Reply reply) {
  if (std::exchange(call->answered, true)) return;
  const pb::Request& request = call->request;
  session(call->node).calls.erase(RequestId{request.id()});
  if (call->limited) observer_.on_limited_reply(*call, reply);
  if (!reply.has_error() && changes_the_job(request)) {
    // What holds only now is left out.
    pb::Reply kept;
    kept.set_file(reply.file());
    kept.set_write_through(reply.write_through());
    if (reply.has_attr()) *kept.mutable_attr() = reply.attr();
    ledger_.record_with([&](pb::Event& event) {
      pb::Answered& answered = *event.mutable_answered();
      answered.set_node(raw(call->node));
      answered.set_request(request.id());
      answered.set_oldest_unanswered(request.oldest_unanswered());
      answered.set_reply(kept.SerializeAsString());
    });
  }
  reply.set_id(request.id());
  reply.set_journal_position(ledger_.position());
  *queue(call->node).mutable_reply() = std::move(reply);
}

void Sessions::refuse(const CallPtr& call, const Error& error) {
  pb::Reply reply;
  *reply.mutable_error() = encode(error);
  answer(call, std::move(reply));
}

Callback<void> Sessions::answerer(const CallPtr& call) {
  return [this, call](const Result<void>& result) {
    result ? answer(call) : refuse(call, result.error());
  };
}

void Sessions::cancel(NodeId node, RequestId request) {
  if (const CallPtr* call = lookup(session(node).calls, request)) refuse(CallPtr(*call), {EINTR});
}

pb::Notice& Sessions::queue(NodeId node) {
  auto& outbox = session(node).outbox;
  if (outbox.empty()) with_output_.push_back(node);
  observer_.on_output();
  return outbox.emplace_back();
}

pb::Orders& Sessions::orders(NodeId node) {
  auto& outbox = session(node).outbox;
  const bool open = !outbox.empty() && outbox.back().has_orders();
  return *(open ? outbox.back() : queue(node)).mutable_orders();
}

void Sessions::flush() {
  for (const NodeId node : std::exchange(with_output_, {})) {
    Session& to = session(node);
    if (to.id == 0) continue;
    for (const pb::Notice& notice : std::exchange(to.outbox, {})) {
      to.channel.queue(notice.SerializeAsString());
    }
    to.channel.flush();
  }
}

bool Sessions::has_greeted(NodeId node) const {
  const Session* found = lookup(sessions_, node);
  return found != nullptr && found->id != 0;
}

Duration Sessions::silence(NodeId node) const {
  const Session* found = lookup(sessions_, node);
  const Instant last_heard = found != nullptr ? found->last_heard : started_;
  return std::max<Duration>(scheduler_.now() - last_heard - stall(), 0s);
}

std::string Sessions::name_of(NodeId node) const {
  return "node " + quote(ledger_.state().member(node).profile.name());
}

Error Sessions::silence_error(NodeId node) const {
  const pb::Profile& profile = ledger_.state().member(node).profile;
  return {EIO, fmt::format("{} on {} does not answer; start it again, or if it is lost run `warren "
                           "declare-dead MOUNTPOINT {}`",
                           name_of(node), quote(profile.host()), profile.name())};
}

}  // namespace warren

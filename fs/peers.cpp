#include "peers.h"

#include <fmt/format.h>

#include "warren/lookup.h"
#include "warren/text.h"

namespace warren {
namespace {

constexpr Size kBatchSize = 128_KiB;
constexpr Duration kAskAgain = 1s;
// After this the caller asks the coordinator again, since the node may have moved to a new port.
constexpr Duration kGiveUp = 4s;

Size total_length(std::span<const Extent> extents) {
  Size total;
  for (const Extent& extent : extents) total += std::min(extent.range.length(), kMaxFetchSize * 2);
  return total;
}

}  // namespace

Peers::Peers(Scheduler& scheduler, Network& network, const std::string& listen, Stage& stage)
    : scheduler_(scheduler),
      network_(network),
      stage_(stage),
      copies_(scheduler, stage.dir()),
      listener_(network.listen(
          listen, [this](const std::string& route, Bytes message) { serve(route, message); })),
      fetch_alarm_(scheduler, [this] { send_fetches(); }),
      watchdog_(scheduler, [this] { check_progress(); }) {}

void Peers::set_identity(uint64_t job_nonce, NodeId self) {
  job_nonce_ = job_nonce;
  self_ = self;
}

void Peers::gather(std::span<const Extent> extents, const Sources& sources, Callback<Slices> done) {
  const auto slices = std::make_shared<Slices>();
  struct Wanted {
    std::vector<Extent> extents;
    std::vector<size_t> parts;
  };
  std::map<NodeId, Wanted> remote;
  const Result<void> local = attempt([&] {
    for (const Extent& extent : extents) {
      if (extent.node == self_) {
        stage_.read(extent, *slices);
        continue;
      }
      if (!extent.is_hole()) {
        remote[extent.node].extents.push_back(extent);
        remote[extent.node].parts.push_back(slices->parts.size());
      }
      slices->parts.emplace_back();
    }
  });
  if (!local) return done(local.error());

  const Join join([slices, done = std::move(done)](const Result<void>& result) {
    result ? done(std::move(*slices)) : done(result.error());
  });
  for (const pb::Source& source : sources) {
    auto entry = remote.extract(NodeId{source.node()});
    if (entry.empty()) continue;
    const auto wanted = std::make_shared<Wanted>(std::move(entry.mapped()));
    const auto place = [slices, wanted, part = join.part()](const Result<Slices>& fetched) {
      if (!fetched) return part(fetched.error());
      for (size_t i = 0; i < wanted->parts.size(); ++i)
        slices->parts[wanted->parts[i]] = fetched->parts[i];
      slices->owners.push_back(fetched->owners[0]);
      part({});
    };
    fetches_[{source.node(), source.endpoint()}].push_back({source.name(), wanted->extents, place});
    fetch_alarm_.ring_soon();
  }
  join(remote.empty() ? Result<void>() : Error{EPROTO, "no source was named for some data"});
}

// The scraps of many contested pages share one message.
void Peers::send_fetches() {
  for (auto& [holder, fetches] : std::exchange(fetches_, {})) {
    std::vector<Fetch> batch;
    Size bytes;
    for (Fetch& next : fetches) {
      const Size length = total_length(next.extents);
      if (!batch.empty() && bytes + length > kBatchSize) {
        fetch(holder, std::exchange(batch, {}));
        bytes = {};
      }
      bytes += length;
      batch.push_back(std::move(next));
    }
    fetch(holder, std::move(batch));
  }
}

void Peers::fetch(const Holder& holder, std::vector<Fetch> batch) {
  const std::string node = "node " + quote(batch[0].node_name);
  std::vector<Extent> extents;
  for (const Fetch& one : batch)
    extents.insert(extents.end(), one.extents.begin(), one.extents.end());
  const auto share_out = [this, holder, node, length = total_length(extents),
                          batch = std::move(batch)](Result<std::shared_ptr<std::string>> data) {
    if (data && size_of(**data) != length) data = Error{EPROTO, "it sent the wrong length"};
    Bytes rest = data ? Bytes(**data) : Bytes();
    for (const Fetch& one : batch) {
      if (!data) {
        // The others must not fail for what is wrong with one.
        const bool by_itself = batch.size() > 1 && data.error().errnum != ETIMEDOUT;
        by_itself ? fetch(holder, {one})
                  : one.done(Error{data.error().errnum, node + ": " + data.error().message});
        continue;
      }
      Slices slices{.owners = {*data}};
      for (const Extent& extent : one.extents) {
        slices.parts.push_back(rest.first(extent.range.length().bytes));
        rest = rest.subspan(extent.range.length().bytes);
      }
      one.done(std::move(slices));
    }
  };
  const auto& [origin, endpoint] = holder;
  if (endpoint.empty()) return share_out(Error{EIO, "its data was lost with it"});
  pb::PeerRequest request;
  request.set_node(origin);
  encode(extents, *request.mutable_fetch());
  const std::string* forward = lookup(forwards_, holder);
  ask(forward != nullptr ? *forward : endpoint, request, share_out);
}

void Peers::ask(const std::string& endpoint, pb::PeerRequest& request, Answer answer) {
  Peer& peer = peers_[endpoint];
  if (!peer.connection) {
    auto connection = attempt([&] {
      return network_.connect(endpoint, [this, &peer](Bytes message) { on_reply(peer, message); });
    });
    if (!connection) return answer(connection.error());
    peer.connection = std::move(*connection);
  }
  request.set_version(kWireVersion);
  request.set_id(++last_question_);
  request.set_job_nonce(job_nonce_);
  if (peer.questions.empty()) peer.last_progress = scheduler_.now();
  const Question& question =
      peer.questions[request.id()] = {request.SerializeAsString(), std::move(answer)};
  peer.connection->send(question.message);
  watchdog_.ring_within(kAskAgain);
}

void Peers::on_reply(Peer& peer, Bytes message) {
  pb::PeerReply reply;
  if (!reply.ParseFromArray(message.data(), static_cast<int>(message.size()))) return;
  auto question = peer.questions.extract(reply.id());
  if (question.empty()) return;
  peer.last_progress = scheduler_.now();
  if (reply.has_error()) return question.mapped().answer(decode(reply.error()));
  question.mapped().answer(std::make_shared<std::string>(std::move(*reply.mutable_data())));
}

void Peers::check_progress() {
  std::vector<std::string> silent;
  for (const auto& [endpoint, peer] : peers_) {
    if (peer.questions.empty()) continue;
    const Duration stalled = scheduler_.now() - peer.last_progress;
    if (stalled >= kGiveUp) {
      silent.push_back(endpoint);
      continue;
    }
    watchdog_.ring_within(kAskAgain);
    for (const auto& [id, question] : peer.questions) {
      if (stalled >= kAskAgain) peer.connection->send(question.message);
    }
  }
  for (const std::string& endpoint : silent) {
    std::erase_if(forwards_, [&](const auto& forward) { return forward.second == endpoint; });
    abandon(endpoint);
  }
}

void Peers::abandon(const std::string& endpoint) {
  const auto peer = peers_.extract(endpoint);
  if (peer.empty()) return;
  for (const auto& [id, question] : peer.mapped().questions) {
    question.answer(Error{ETIMEDOUT, "no answer"});
  }
}

void Peers::on_moved(const pb::Moved& moved) {
  forwards_.try_emplace({moved.node(), moved.from()});
  for (auto& [holder, forward] : forwards_) {
    if (holder.first == moved.node()) forward = moved.to();
  }
  abandon(moved.from());
}

void Peers::replicate(const std::string& endpoint, pb::Replica replica, Callback<void> done) {
  pb::PeerRequest request;
  request.set_node(raw(self_));
  *request.mutable_replicate() = std::move(replica);
  ask(endpoint, request, without_value(std::move(done)));
}

std::string Peers::read_for_peer(const pb::PeerRequest& request) {
  const std::vector<Extent> extents = decode(request.fetch());
  const Size length = total_length(extents);
  require(length <= kMaxFetchSize, EMSGSIZE);
  Slices slices;
  const NodeId origin{request.node()};
  for (const Extent& extent : extents) {
    origin == self_ ? stage_.read(extent, slices)
                    : slices.parts.push_back(copies_.read(origin, extent));
  }
  std::string data;
  data.reserve(length.bytes);
  for (const Bytes part : slices.parts) data.append(part.data(), part.size());
  return data;
}

void Peers::serve(const std::string& route, Bytes message) {
  pb::PeerRequest request;
  if (!request.ParseFromArray(message.data(), static_cast<int>(message.size()))) return;
  // A node that has restarted on its old port is asked again, and will have joined by then.
  if (self_ == NodeId{}) return;
  const auto answer = [this, route, id = request.id()](Result<std::string> data) {
    pb::PeerReply reply;
    reply.set_id(id);
    data ? reply.set_data(std::move(*data)) : void(*reply.mutable_error() = encode(data.error()));
    listener_->send(route, reply.SerializeAsString());
  };
  // Another job's node may have had this port before.
  if (request.version() != kWireVersion || request.job_nonce() != job_nonce_) {
    return answer(Error{ENODATA, "it is not at its address"});
  }
  if (!request.has_replicate()) return answer(attempt([&] { return read_for_peer(request); }));
  copies_.store(NodeId{request.node()}, request.replicate(), [answer](const Result<void>& stored) {
    stored ? answer(std::string()) : answer(stored.error());
  });
}

}  // namespace warren

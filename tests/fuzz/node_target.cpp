// A node with an application, whose coordinator and peers hold the key and may send anything.
#include "frames.h"
#include "fs/node.h"
#include "targets.h"
#include "tests/sim/scratch.h"
#include "tests/sim/world.h"
#include "warren/checksum.h"
#include "warren/protocol.h"

namespace warren::fuzz {
namespace {
namespace nodes {

enum Kind : uint8_t { kPacket, kNotice, kPeerRequest, kPeerReply, kCall, kWait, kKinds };

constexpr int64_t kStartTime = 1'000'000'000'000'000'000;
constexpr FileId kFile{file_number(1)};

// Drops what is sent, and lets the input speak for the other ends.
class Puppets final : public Network {
 public:
  std::unique_ptr<Listener> listen(const std::string& /*endpoint*/,
                                   Listener::Handler handler) override {
    from_peer = std::move(handler);
    return std::make_unique<Socket>();
  }

  std::unique_ptr<Connection> connect(const std::string& /*endpoint*/,
                                      Connection::Handler handler) override {
    auto socket = std::make_unique<Socket>();
    socket->handler = std::make_shared<Connection::Handler>(std::move(handler));
    (coordinator.expired() ? coordinator : last_peer) = socket->handler;
    return socket;
  }

  Listener::Handler from_peer;
  std::weak_ptr<Connection::Handler> coordinator;
  std::weak_ptr<Connection::Handler> last_peer;

 private:
  struct Socket final : Listener, Connection {
    void send(const std::string& /*route*/, std::string /*message*/) override {}
    void send(std::string /*message*/) override {}
    std::string endpoint() const override { return "here"; }
    bool key_rejected() override { return false; }
    std::shared_ptr<Connection::Handler> handler;
  };
};

// Touches each byte, for the sanitizers to check.
void consume(const Slices& slices) {
  for (const Bytes part : slices.parts) checksum(part);
}

// Takes any write, and has no file to read. No path in the input reaches a real filesystem.
class NullGlobal final : public GlobalFiles, public KernelCaches {
 public:
  explicit NullGlobal(Scheduler& scheduler) : scheduler_(scheduler) {}

  void open(const pb::Backing& /*backing*/, Callback<std::shared_ptr<BackingFile>> done) override {
    scheduler_.soon([done] { done(Error{ESTALE}); });
  }
  void write(Write write, Task released, Callback<pb::Identity> done) override {
    consume(write.data);
    scheduler_.soon(released);
    scheduler_.soon([done] { done(pb::Identity()); });
  }
  Description describe() const override { return {}; }
  void forget_attrs(FileId /*file*/) override {}
  void forget_pages(FileId /*file*/, Task done) override { scheduler_.soon(done); }

 private:
  Scheduler& scheduler_;
};

// Opens the file, or uses it if it is open.
void call(Node& node, std::optional<HandleId>& handle, std::string_view bytes) {
  const Handle* open = handle ? node.files().find(*handle) : nullptr;
  if (open == nullptr) {
    pb::Request request;
    request.mutable_open()->set_file(raw(kFile));
    request.mutable_open()->set_read(true);
    request.mutable_open()->set_write(true);
    return node.open(request, [&handle](const Result<OpenFiles::Opened>& opened) {
      if (opened) handle = opened->handle;
    });
  }
  const auto ignore = [](const auto&) {};
  if (bytes.starts_with('w') || bytes.starts_with('a')) {
    node.writer().write({*handle, Offset{bytes.size()}, bytes, bytes[0] == 'a'},
                        std::make_shared<bool>(false), ignore);
  } else if (bytes.starts_with('r')) {
    node.reader().read(open->file, {{}, Offset{9000}}, true, [](const Result<Slices>& slices) {
      if (slices) consume(*slices);
    });
  } else if (bytes.starts_with('s')) {
    node.reader().seek(open->file, {}, bytes.size() % 2 == 0 ? SEEK_HOLE : SEEK_DATA, ignore);
  } else {
    node.flush(*handle, 0, ignore);
    node.files().release(*std::exchange(handle, std::nullopt));
  }
}

pb::Packet packet_from_coordinator() {
  pb::Packet packet;
  packet.set_session(1);
  packet.set_epoch(1);
  packet.set_stamp(kStartTime);
  packet.set_sent_at(kStartTime);
  return packet;
}

void run(Bytes input) {
  const sim::Scratch scratch;
  sim::World world(0, sim::PlantedBug::none, false);
  sim::Process& process = world.start_process(world.add_host("node"));
  Puppets network;
  NullGlobal global(process);
  std::optional<HandleId> handle;
  Stage stage(process, scratch.path(), 64_KiB);
  Node node(process, network, stage, global, global, make_mover,
            {.session = 1,
             .clock_domain = "node",
             .check_global = [](uint64_t) {},
             .on_ready = [] {},
             .on_fatal = [](const Error&) {}});
  const Connection::Handler from_coordinator = *network.coordinator.lock();
  uint64_t sequence = 0;
  for (const auto& [kind, bytes] : split_frames(input, kKinds)) {
    pb::Packet packet = packet_from_coordinator();
    if (kind == kPacket) from_coordinator(bytes);
    if (kind == kNotice) {
      packet.set_sequence(++sequence);
      packet.add_bodies(bytes);
      from_coordinator(packet.SerializeAsString());
    }
    if (kind == kPeerRequest) network.from_peer("route", bytes);
    if (const auto peer = network.last_peer.lock(); peer && kind == kPeerReply) (*peer)(bytes);
    if (kind == kCall && node.has_joined()) call(node, handle, bytes);
    world.run_for(kind == kWait ? 500ms * (bytes.size() % 16 + 1) : Duration(1ms));
  }
  world.drop_events();
}

// Answers the requests whose ids are among these, and says where the file's bytes are.
std::string replies(uint64_t first, uint64_t last, bool alone) {
  std::string frames;
  for (uint64_t id = first; id <= last; ++id) {
    frames += frame_of<pb::Notice>(kNotice, [&](pb::Notice& notice) {
      pb::Reply& reply = *notice.mutable_reply();
      reply.set_id(id);
      reply.set_file(raw(kFile));
      reply.set_alone(alone);
      if (id < 5) return;
      pb::Layout& layout = *reply.mutable_layout();
      layout.set_end(9000);
      layout.set_size(100);
      *layout.mutable_extents() = sample_extents(2, 10, 14, 1);
      pb::Source& source = *layout.add_sources();
      source.set_node(2);
      source.set_endpoint("peer");
    });
  }
  return frames;
}

std::string peer_request(bool replicates) {
  return frame_of<pb::PeerRequest>(kPeerRequest, [&](pb::PeerRequest& request) {
    request.set_version(kWireVersion);
    request.set_node(replicates ? 2 : 1);
    if (!replicates) *request.mutable_fetch() = sample_extents(1, 0, 4, 1);
    if (!replicates) return;
    request.mutable_replicate()->set_segment(1);
    request.mutable_replicate()->set_segment_size(8192);
    request.mutable_replicate()->add_patches()->set_data("copy");
    request.mutable_replicate()->set_sync(true);
    request.mutable_replicate()->set_round(1);
    request.mutable_replicate()->set_start_over(true);
    request.mutable_replicate()->add_kept_segments(1);
  });
}

std::vector<std::string> corpus() {
  pb::Packet welcome = packet_from_coordinator();
  welcome.mutable_welcome()->set_node(1);
  welcome.mutable_welcome()->set_max_file_size(kMaxOffset.bytes);
  const std::string orders = frame_of<pb::Notice>(kNotice, [](pb::Notice& notice) {
    pb::Orders& all = *notice.mutable_orders();
    all.set_recall(true);
    all.add_share(raw(kFile));
    *all.add_grants()->mutable_extents() = sample_extents(1, 0, 4, 1);
    all.add_free_segments(1);
    all.mutable_partner()->set_node(2);
    all.mutable_partner()->set_endpoint("peer");
    all.set_sync_through(kStartTime);
    all.add_released_partners("former");
    pb::Moved& moved = *all.add_moved();
    moved.set_node(2);
    moved.set_from("peer");
    moved.set_to("elsewhere");
  });
  const std::string fetched = frame_of<pb::PeerReply>(kPeerReply, [](pb::PeerReply& reply) {
    reply.set_id(1);
    reply.set_data("data");
  });
  std::vector<std::string> inputs;
  for (const bool alone : {false, true}) {
    const std::string opened = frame(kPacket, welcome.SerializeAsString()) + frame(kCall) +
                               replies(1, 4, alone) + frame(kCall, "write");
    for (const char* use : {"read", "seek", "append"}) {
      inputs.push_back(opened + frame(kCall, use) + replies(5, 7, alone) + fetched + orders);
    }
    inputs.push_back(opened + peer_request(false) + peer_request(true) + orders +
                     frame(kCall, "c") + frame(kWait));
  }
  return inputs;
}

}  // namespace nodes
}  // namespace

Target node_target() { return {nodes::run, nodes::corpus}; }

}  // namespace warren::fuzz

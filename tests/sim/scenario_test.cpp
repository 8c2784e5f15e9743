// Rare orders of events, staged by hand in the simulation's world, where time is exact.
#include <gtest/gtest.h>
#include <spdlog/spdlog.h>

#include "calls.h"
#include "coordinator_host.h"
#include "scratch.h"

namespace warren::sim {
namespace {

template <class T>
Co<> store(Co<T> call, std::optional<T>& result) {
  result.emplace(co_await call);
}

// A paused job with no faults but those that a test causes.
class ScenarioTest : public testing::Test {
 protected:
  ScenarioTest() {
    spdlog::set_level(spdlog::level::off);
    world_.plan = {.capacity = 256_KiB, .network_latency = 50us, .disk_latency = 100us};
  }
  ~ScenarioTest() override { world_.drop_events(); }

  World& world() { return world_; }
  CoordinatorHost& coordinator() { return coordinator_; }
  const State& state() const { return coordinator_.coordinator().state(); }

  // Nodes get their ids in the order of these calls.
  NodeHost& add_node(Host* host = nullptr) {
    const std::string name = "node" + std::to_string(nodes_.size() + 1);
    NodeHost& node = nodes_.emplace_back(world_, wires_, storage_,
                                         host != nullptr ? *host : world_.add_host(name), name,
                                         scratch_.path() / name);
    node.on_crash = [] {};
    world_.run_until([&] { return node.is_mounted(); });
    pb::Request pause;
    pause.set_pause(true);
    must(calls::ask(node, pause));
    return node;
  }

  template <class T>
  T finish(Co<T> call) {
    std::optional<T> result;
    Co<> running = store(std::move(call), result);
    running.start();
    world_.run_until([&] { return result.has_value(); });
    return std::move(*result);
  }

  template <class T>
  T must(Co<Result<T>> call) {
    return finish(std::move(call)).or_throw();
  }

  // It makes the file if need be.
  Descriptor open(NodeHost& node, const std::string& name, OpenMode mode) {
    pb::Request request;
    if (const FileId file = state().file_at(name_in(FileId::root, name)); file != FileId{}) {
      request.mutable_open()->set_file(raw(file));
    } else {
      *request.mutable_make()->mutable_name() = name_in(FileId::root, name);
      request.mutable_make()->set_mode(S_IFREG | S_IRWXU);
    }
    return must(calls::open(node, request, mode));
  }

  void write(const Descriptor& file, std::string_view text) {
    must(calls::write(file, {}, text, false));
  }

  Descriptor write_and_close(NodeHost& node, const std::string& name, std::string_view text) {
    const Descriptor file = open(node, name, {.write = true});
    write(file, text);
    must(calls::flush(file));
    must(calls::release(file));
    return file;
  }

  std::string read(const Descriptor& file) { return must(calls::read(file, {{}, Offset{100}})); }

  void lose(NodeHost& node, NodeHost& survivor) {
    node.destroy();
    world_.run_for(1s);
    pb::Request request;
    request.set_declare_dead(node.name());
    must(calls::ask(survivor, request));
  }

 private:
  World world_{1, PlantedBug::none, false};
  Scratch scratch_;
  Wires wires_{world_};
  Storage storage_{world_, scratch_.path() / "global"};
  CoordinatorHost coordinator_{world_, wires_, storage_, scratch_.path() / "journal"};
  std::deque<NodeHost> nodes_;
};

// Otherwise files that were closed later would be published ahead of this one.
TEST_F(ScenarioTest, AReportThatIsRepeatedDoesNotTakeBackALaterClose) {
  NodeHost& node = add_node();
  NodeHost& other = add_node();
  const Descriptor file = open(node, "f", {.write = true});
  write(file, "first");
  must(calls::flush(file));
  write(file, "second");
  // The report of that write travels with a request whose answer takes seconds.
  pb::Request slow;
  slow.set_declare_dead(other.name());
  std::optional<Result<pb::Reply>> answer;
  Co<> asking = store(calls::ask(node, slow), answer);
  asking.start();
  must(calls::flush(file));
  ASSERT_EQ(state().log().size(), 1);
  ASSERT_FALSE(answer);

  coordinator().crash(1ms);
  world().run_until([&] { return answer.has_value(); });
  EXPECT_EQ(state().log().size(), 1);
}

// As when the preload library is let in, which is reported ahead of its first write.
TEST_F(ScenarioTest, WordThatWritingGoesOnTakesBackACloseByItself) {
  NodeHost& node = add_node();
  const Descriptor file = open(node, "f", {.write = true});
  write(file, "first");
  must(calls::flush(file));
  ASSERT_EQ(state().log().size(), 1);
  must(node.call<void>(node.incarnation(), [&](Node& server, const Callback<void>& reply) {
    server.writer().note_dirty(*server.files().find(file.handle));
    reply({});
  }));
  must(calls::ask(node, {}));
  EXPECT_EQ(state().log().size(), 0);
}

TEST_F(ScenarioTest, ANewCoordinatorWaitsOutTheLeasesOfTheLast) {
  NodeHost& holder = add_node();
  NodeHost& mover = add_node();
  pb::Request make;
  *make.mutable_make()->mutable_name() = name_in(FileId::root, "old");
  make.mutable_make()->set_mode(S_IFDIR | S_IRWXU);
  must(calls::ask(mover, make));
  pb::Request lookup;
  *lookup.mutable_lookup() = make.make().name();
  ASSERT_GT(must(calls::ask(holder, lookup)).lease(), 0);

  coordinator().crash(1ms);
  world().run_for(5ms);
  pb::Request rename;
  *rename.mutable_rename()->mutable_from() = make.make().name();
  *rename.mutable_rename()->mutable_to() = name_in(FileId::root, "new");
  must(calls::ask(mover, rename));
  EXPECT_FALSE(finish(calls::ask(holder, lookup)));
}

TEST_F(ScenarioTest, AReadDoesNotSpendItsPatienceOnWaitingForTheCoordinator) {
  NodeHost& reader = add_node();
  NodeHost& writer = add_node();
  write_and_close(writer, "f", "data");
  const Descriptor file = open(reader, "f", {.read = true});
  world().run_for(10ms);  // For the writer's release to arrive.
  coordinator().process().pause(32s);
  writer.process().host().cut_off_until = world().now() + 38s;
  EXPECT_EQ(read(file), "data");
}

TEST_F(ScenarioTest, AReadFollowsARestartedNodeToItsNewPortAtOnce) {
  NodeHost& reader = add_node();
  NodeHost& writer = add_node();
  write_and_close(writer, "f", "data");
  const Descriptor file = open(reader, "f", {.read = true});
  const auto endpoint = [&] { return state().member(NodeId{2}).profile.endpoint(); };
  for (const std::string old = endpoint(); endpoint() == old;) {
    writer.crash(1ms);
    world().run_until([&] { return writer.is_mounted(); });
  }
  const Duration began = world().now();
  EXPECT_EQ(read(file), "data");
  EXPECT_LT(world().now() - began, 100ms);
}

// The writer's partner is on its own host, until a node joins on another.
class HandoverTest : public ScenarioTest {
 protected:
  void SetUp() override {
    world().plan.partners = true;
    Host& host = world().add_host("shared");
    writer = &add_node(&host);
    old_partner = &add_node(&host);
    await_partner(NodeId{2});
    write_and_close(*writer, "f", "data");
  }

  void await_partner(NodeId partner) {
    world().run_until([&] { return state().member(NodeId{1}).partner == partner; });
    world().run_for(10ms);
  }

  bool old_partner_has_a_copy() const {
    return std::filesystem::exists(partner_copy_in(old_partner->stage_directory(), NodeId{1}));
  }

  NodeHost* writer = nullptr;
  NodeHost* old_partner = nullptr;
};

TEST_F(HandoverTest, TheOldCopyServesUntilTheNewOneIsWhole) {
  Host& host = world().add_host("other");
  world().watch([&, done = false]() mutable {
    if (done || state().member(NodeId{1}).partner != NodeId{3}) return;
    done = true;
    host.cut_off_until = world().now() + 3s;
    world().after(1s, [&] { writer->process().kill(); });
  });
  NodeHost& new_partner = add_node(&host);
  world().run_for(3s);
  ASSERT_FALSE(std::filesystem::exists(partner_copy_in(new_partner.stage_directory(), NodeId{1})));
  lose(*writer, new_partner);
  EXPECT_EQ(read(open(new_partner, "f", {.read = true})), "data");
}

TEST_F(HandoverTest, TheOldCopyGoesOnceTheNewOneIsWhole) {
  ASSERT_TRUE(old_partner_has_a_copy());
  NodeHost& new_partner = add_node();
  world().run_for(10s);
  EXPECT_FALSE(old_partner_has_a_copy());
  lose(*writer, new_partner);
  EXPECT_EQ(read(open(*old_partner, "f", {.read = true})), "data");
}

TEST_F(HandoverTest, TheOnlyPartnerKeepsItsCopyThroughASilence) {
  old_partner->process().pause(15s);
  await_partner({});
  writer->process().kill();
  world().run_for(15s);
  lose(*writer, *old_partner);
  EXPECT_EQ(read(open(*old_partner, "f", {.read = true})), "data");
}

class StageSyncTest : public ScenarioTest {
 protected:
  void SetUp() override { world().plan.sync_to_stage = true; }

  static bool is_synced(const NodeHost& node) {
    return node.stage().synced_end() == node.stage().end();
  }
};

TEST_F(StageSyncTest, CoversWhatOtherNodesClosedBeforeAndWroteToTheFile) {
  NodeHost& caller = add_node();
  NodeHost& closer = add_node();
  NodeHost& writer = add_node();
  write_and_close(closer, "shard", "closed");
  const Descriptor file = open(caller, "shared", {.write = true});
  write(open(writer, "shared", {.write = true}), "not reported yet");
  write(file, "own");
  must(calls::sync(caller, file.id));
  for (const NodeHost* node : {&caller, &closer, &writer})
    EXPECT_TRUE(is_synced(*node)) << node->name();
  EXPECT_FALSE(state().inode(file.id).identity) << "it has gone to global";
}

TEST_F(StageSyncTest, FailsNamingASilentNodeThatItDependsOn) {
  NodeHost& caller = add_node();
  NodeHost& closer = add_node();
  write_and_close(closer, "shard", "closed");
  closer.destroy();
  const Result<void> synced =
      finish(calls::sync(caller, write_and_close(caller, "latest", "1").id));
  ASSERT_FALSE(synced);
  EXPECT_NE(synced.error().message.find(closer.name()), std::string::npos);
}

// A power cut may take the later write, and must then leave the synced one.
TEST_F(StageSyncTest, ALaterCloseReplacesWhatWasSyncedOnlyOnceItIsSyncedItself) {
  NodeHost& node = add_node();
  const FileId file = write_and_close(node, "f", "synced").id;
  must(calls::sync(node, file));
  write_and_close(node, "f", "later!");
  world().run_for(1s);
  EXPECT_EQ(state().member(NodeId{1}).backlog, Size{12});
  must(calls::sync(node, file));
  EXPECT_EQ(state().member(NodeId{1}).backlog, Size{6});
}

}  // namespace
}  // namespace warren::sim

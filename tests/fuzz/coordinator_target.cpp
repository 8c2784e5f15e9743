// A coordinator with two nodes that hold the key, and may send anything.
#include "coordinator/coordinator.h"
#include "frames.h"
#include "lone_coordinator.h"
#include "targets.h"
#include "tests/sim/same_state.h"
#include "tests/sim/world.h"

namespace warren::fuzz {
namespace {

enum Kind : uint8_t { kPacket, kFromFirstNode, kFromSecondNode, kWait, kKinds };

constexpr int64_t kStartTime = 1'000'000'000'000'000'000;

class MemoryJournal final : public Journal {
 public:
  explicit MemoryJournal(Scheduler& scheduler) : scheduler_(scheduler) {}

  bool append(std::string bytes) override {
    contents += bytes;
    return true;
  }
  void replace(std::string bytes) override { contents = std::move(bytes); }
  void make_durable(Callback<void> done) override {
    scheduler_.soon([done = std::move(done)] { done({}); });
  }
  void sync_locally(Callback<void> done) override { make_durable(std::move(done)); }

  std::string contents;

 private:
  Scheduler& scheduler_;
};

// It has one file, "old", and takes any step. No input reaches a real filesystem.
class NullGlobal final : public Global {
 public:
  const JobPaths& paths() const override { return paths_; }
  const Capabilities& capabilities() const override { return capabilities_; }
  pb::Xattrs xattrs(const warren::Target& /*file*/) override { return {}; }
  pb::Listing list(const std::string& /*path*/) override { return {}; }
  void try_out(const pb::Made& /*sample*/) override {}

  std::optional<Finding> examine(const std::string& path) override {
    if (!path.empty() && path != "old") return std::nullopt;
    Finding finding{{}, R_OK | W_OK | X_OK};
    finding.status.attr.set_mode((path.empty() ? S_IFDIR : S_IFREG) | S_IRWXU);
    finding.status.attr.set_nlink(1);
    finding.status.identity.set_inode(path.size() + 1);
    return finding;
  }

  BatchResult publish(const Batch& batch) override {
    BatchResult result;
    for (const Action& action : batch.actions) {
      result.published.emplace_back().mutable_identity()->set_inode(action.step.id() + 10);
    }
    return result;
  }

 private:
  JobPaths paths_{"job"};
  Capabilities capabilities_{
      .hard_links = true, .holes = true, .max_name = 255, .max_file_size = kMaxOffset};
};

pb::Packet packet_from(uint64_t node) {
  pb::Packet packet;
  packet.set_version(kWireVersion);
  packet.set_session(node);
  packet.set_epoch(1);
  return packet;
}

std::string greeting(uint64_t node, uint64_t incarnation) {
  pb::Packet packet = packet_from(node + 10 * incarnation);
  packet.mutable_hello()->set_job("job");
  pb::Profile& profile = *packet.mutable_hello()->mutable_profile();
  profile.set_name("node" + std::to_string(node));
  profile.set_stage(node);
  profile.set_incarnation(incarnation);
  profile.set_wants_partner(true);
  return packet.SerializeAsString();
}

// Writes the frames of a conversation that makes sense.
class Script {
 public:
  template <class Fill>
  Script& ask(Fill fill, Kind from = kFromFirstNode) {
    text += frame_of<pb::Request>(from, [&](pb::Request& request) {
      request.set_id(++last_id_);
      request.set_watermark(2 * kStartTime);
      fill(request);
    });
    return *this;
  }

  Script& make(const char* name, mode_t type, Kind from = kFromFirstNode) {
    const auto fill = [&](pb::Request& request) {
      *request.mutable_make()->mutable_name() = name_in(FileId::root, name);
      request.mutable_make()->set_mode(type | S_IRWXU);
      if (type != S_IFREG) return;
      request.mutable_make()->mutable_open()->set_handle(1);
      request.mutable_make()->mutable_open()->set_write(true);
    };
    return ask(fill, from).wait();
  }

  Script& write(Kind from) {
    const auto fill = [&](pb::Request& request) {
      pb::Written& written = *request.mutable_report()->add_written();
      written.set_file(file_number(1));
      *written.mutable_extents() = sample_extents(from, 10 * from, 5000, kStartTime + last_id_);
      request.mutable_report()->add_sealed_segments(1);
    };
    return ask(fill, from);
  }

  Script& close(Kind from, bool last) {
    const auto fill = [&](pb::Request& request) {
      request.mutable_close()->set_handle(1);
      request.mutable_close()->set_dirty(true);
      request.mutable_close()->set_last(last);
    };
    return ask(fill, from);
  }

  Script& obey(Kind from) {
    const auto fill = [&](pb::Request& request) {
      request.mutable_progress()->set_epoch(1);
      request.mutable_progress()->add_shared_files(file_number(1));
      request.mutable_progress()->add_synced()->set_through(2 * kStartTime);
      for (const uint64_t grant : {1, 2}) {
        pb::GrantDone& done = *request.mutable_progress()->add_grants();
        done.set_grant(grant);
        done.mutable_identity()->set_inode(7);
      }
    };
    return ask(fill, from).wait();
  }

  Script& wait() {
    text += frame(kWait, "a");
    return *this;
  }

  std::string text;

 private:
  int64_t last_id_ = 0;
};

// One of each request, about a file that two nodes have written.
std::vector<std::function<void(pb::Request&)>> sample_requests() {
  constexpr uint64_t kFile = file_number(1);
  const pb::Name name = name_in(FileId::root, "file");
  const pb::Name inside = name_in(FileId{file_number(2)}, "new");
  return {
      [](auto& request) { *request.mutable_lookup() = name_in(FileId::root, "old"); },
      [](auto& request) { request.set_list(1); },
      [](auto& request) { request.set_get_attr(kFile); },
      [](auto& request) { request.set_append(kFile); },
      [](auto& request) { request.mutable_sync()->set_file(kFile); },
      [](auto& request) {
        request.mutable_sync()->set_file(kFile);
        request.mutable_sync()->set_stage_only(true);
        request.set_copied_to(2);
      },
      [](auto& request) { request.mutable_drain(); },
      [](auto& request) { request.mutable_leave(); },
      [](auto& request) { request.mutable_recovered(); },
      [](auto& request) { request.mutable_status(); },
      [](auto& request) { request.set_declare_dead("node2"); },
      [=](auto& request) { *request.mutable_remove()->mutable_name() = name; },
      [=](auto& request) {
        *request.mutable_rename()->mutable_from() = name;
        *request.mutable_rename()->mutable_to() = inside;
      },
      [=](auto& request) {
        request.mutable_link()->set_file(kFile);
        *request.mutable_link()->mutable_name() = inside;
      },
      [](auto& request) {
        request.mutable_set_attr()->set_file(kFile);
        request.mutable_set_attr()->set_size(100);
        request.mutable_set_attr()->mutable_change()->set_mode(S_IRWXU);
      },
      [](auto& request) {
        request.mutable_set_xattr()->set_file(kFile);
        request.mutable_set_xattr()->mutable_change()->set_name("system.posix_acl_access");
        request.mutable_set_xattr()->mutable_change()->set_value(
            std::string("\2\0\0\0\1\0\7\0\0\0\0\0", 12));
      },
      [](auto& request) {
        request.mutable_locate()->set_file(kFile);
        request.mutable_locate()->set_end(9000);
      },
      [](auto& request) {
        request.mutable_allocate()->mutable_span()->set_file(kFile);
        request.mutable_allocate()->mutable_span()->set_end(9000);
        request.mutable_allocate()->set_punch(true);
      },
      [](auto& request) {
        request.mutable_lock()->set_file(kFile);
        request.mutable_lock()->mutable_lock()->set_kind(pb::Lock::EXCLUSIVE);
        request.mutable_lock()->mutable_lock()->set_handle(1);
        request.mutable_lock()->mutable_lock()->set_end(9);
      },
  };
}

std::vector<std::string> corpus() {
  std::vector<std::string> inputs;
  for (const auto& request : sample_requests()) {
    Script script;
    script.make("file", S_IFREG).make("file", S_IFREG, kFromSecondNode).obey(kFromFirstNode);
    script.make("dir", S_IFDIR).write(kFromFirstNode).write(kFromSecondNode);
    script.ask(request).wait().close(kFromSecondNode, false).close(kFromSecondNode, true);
    script.close(kFromFirstNode, true).wait().obey(kFromFirstNode).obey(kFromSecondNode);
    inputs.push_back(script.text + frame(kPacket, greeting(2, 1)));
  }
  return inputs;
}

}  // namespace

std::string journal_after(Bytes input) {
  sim::World world(0, sim::PlantedBug::none, false);
  sim::Process& process = world.start_process(world.add_host("head"));
  MemoryJournal journal(process);
  NullGlobal global;
  Coordinator coordinator(process, journal, {}, global, {"job", "", stamp_from(kStartTime), 1},
                          [](const std::string&, const std::string&) {});
  std::array<uint64_t, kKinds> sequences{};
  for (const Kind node : {kFromFirstNode, kFromSecondNode}) {
    coordinator.receive("route", greeting(node, 0));
  }
  for (const auto& [kind, bytes] : split_frames(input, kKinds)) {
    if (kind == kPacket) {
      coordinator.receive("route", bytes);
    } else if (kind == kWait) {
      world.run_for(10ms * (1U << (bytes.empty() ? 0U : bytes[0] & 7U)) * (bytes.size() % 8 + 1));
    } else {
      pb::Packet packet = packet_from(kind);
      packet.set_sequence(++sequences.at(kind));
      packet.set_ack(UINT64_MAX);
      packet.add_bodies(bytes);
      coordinator.receive("route", packet.SerializeAsString());
      world.run_for(10us);
    }
  }
  world.run_for(1s);
  // A request that was taken must not stop the next coordinator from starting.
  coordinator.make_durable([](const Result<void>&) {});
  sim::expect_same_state(coordinator.state(), replay(journal.contents).state, "replaying");
  world.drop_events();
  return journal.contents;
}

Target coordinator_target() {
  return {[](Bytes input) { journal_after(input); }, corpus};
}

}  // namespace warren::fuzz

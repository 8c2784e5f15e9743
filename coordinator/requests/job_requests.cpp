#include "job_requests.h"

#include <absl/strings/ascii.h>
#include <fmt/format.h>
#include <spdlog/spdlog.h>

#include "coordinator/recovery/losses.h"
#include "node_figures.h"
#include "warren/text.h"

namespace warren {

pb::JobStatus JobRequests::status() const {
  constexpr int kMaxErrors = 100;
  const State& state = job_.state;
  pb::JobStatus status;
  status.set_paused(state.job().paused());
  status.set_pending_steps(state.log().size());
  status.set_contested_pages(state.job().contested_pages());
  *status.mutable_conflicts() = state.job().conflicts();
  *status.mutable_losses() = state.job().losses();
  if (!state.log().empty()) {
    status.set_oldest_age(raw(job_.ledger.time()) - state.log().begin()->second.time());
  }
  for (const auto& [subject, message] : job_.demand.problems()) {
    if (status.errors_size() < kMaxErrors) status.add_errors(message);
  }
  for (const auto& [id, member] : state.members()) {
    pb::NodeStatus& node = *status.add_nodes();
    node.set_name(member.profile.name());
    node.set_host(member.profile.host());
    node.set_stage_path(member.profile.stage_path());
    node.set_state(job_.sessions.silence(id) < kSilenceBeforeDeath ? "up" : "silent");
    if (member.presence != pb::PRESENT)
      node.set_state(absl::AsciiStrToLower(pb::Presence_Name(member.presence)));
    node.set_backlog_bytes(member.backlog.bytes);
    node.set_drained_bytes(member.drained.bytes);
    node.set_stage_full(job_.demand.full_stages().contains(id));
    if (member.partner != NodeId{}) node.set_partner(state.member(member.partner).profile.name());
    add_drain_figures(job_, drainer_.grants(), id, node);
    status.set_backlog_bytes(status.backlog_bytes() + member.backlog.bytes);
    status.set_drained_bytes(status.drained_bytes() + member.drained.bytes);
  }
  return status;
}

void JobRequests::pause(bool paused) {
  job_.ledger.record_with([&](pb::Event& event) { event.set_paused(paused); });
  if (paused) job_.demand.set_hurrying(false);
  drainer_.on_demand();
}

void JobRequests::drain(Callback<void> done) {
  job_.reservations.await_all([this, done = std::move(done)](const Result<void>& ended) {
    ended ? drain_known_files(done) : done(ended);
  });
}

void JobRequests::drain_known_files(Callback<void> done) {
  std::vector<FileId> files;
  for (const auto& [file, openers] : job_.state.open_files()) files.push_back(file);
  std::sort(files.begin(), files.end());
  const Join recalled([this, files, done = std::move(done)](const Result<void>& result) {
    if (!result) return done(result);
    for (const FileId file : files) {
      if (job_.state.find(file) != nullptr) job_.commits.commit(file);
    }
    job_.commits.log_directory_times();
    job_.commits.freeze_through(job_.state.last_step());
    job_.demand.await_log(Demand::Urgency::overrides_pause, done);
  });
  for (const FileId file : files) {
    if (job_.state.openers(file).writing_nodes > 0) job_.recalls.recall(file, recalled.part());
  }
  recalled({});
}

void JobRequests::on_recovered(NodeId node) {
  job_.recalls.on_restart(node);
  files_.close_all(node);
}

void JobRequests::leave(const CallPtr& call) {
  files_.close_all(call->node);
  leaving_[call->node] = call;
  release_leavers();
}

// What is left after a drain belongs to files that other nodes still have open.
bool JobRequests::is_needed(NodeId node) const {
  const auto& members = job_.state.members();
  return !drainer_.grants().is_idle(node) ||
         std::any_of(members.begin(), members.end(), [&](const auto& member) {
           return member.second.backlog > Size{} && job_.state.holder(member.first) == node;
         });
}

void JobRequests::release_leavers() {
  for (auto it = leaving_.begin(); it != leaving_.end();) {
    const auto [node, call] = *it;
    const bool needed = is_needed(node);
    job_.demand.set_stage_full(node, needed && !call->answered);
    if (needed && !call->answered) {
      ++it;
      continue;
    }
    it = leaving_.erase(it);
    if (call->answered) continue;
    depart(node, pb::LEFT);
    // The node deletes its stage when it hears, so recovery must not need it.
    job_.ledger.make_durable(job_.sessions.answerer(call));
  }
}

void JobRequests::depart(NodeId node, pb::Presence presence) {
  job_.ledger.record_with([&](pb::Event& event) {
    event.mutable_departed()->set_node(raw(node));
    event.mutable_departed()->set_presence(presence);
  });
  job_.demand.set_stage_full(node, false);
  drainer_.on_gone(node);
  on_departure_();
}

Losses JobRequests::losses(const FindMissing& find_missing, bool abandon) {
  LostData lost = find_lost_data(job_.state, find_missing);
  for (const pb::Abandoned& layer : abandon ? lost.layers : std::vector<pb::Abandoned>{}) {
    job_.ledger.record_with([&](pb::Event& event) { *event.mutable_abandoned() = layer; });
  }
  return std::move(lost.descriptions);
}

void JobRequests::declare_dead(const CallPtr& call, const std::string& name) {
  for (const auto& [node, member] : job_.state.members()) {
    if (member.profile.name() != name || member.presence == pb::LEFT || member.presence == pb::DEAD)
      continue;
    // Until then it may still be writing to global.
    const Duration silence = job_.sessions.silence(node);
    if (silence >= kSilenceBeforeDeath) {
      on_dead(node);
      return job_.sessions.answer(call);
    }
    if (std::exchange(call->waited, true)) {
      fail(EBUSY, fmt::format("{} still answers; stop it first, or unmount it",
                              job_.sessions.name_of(node)));
    }
    return job_.scheduler.after(kSilenceBeforeDeath - silence,
                                [this, call] { job_.sessions.retry(call); });
  }
  fail(ENOENT,
       fmt::format("the job has no living node named {}; see `warren status`", quote(name)));
}

// Nobody knows what the node wrote to them and did not report.
void JobRequests::give_up_open_files(NodeId node) {
  for (const FileId file : job_.state.reserved_by(node)) {
    const pb::Name& name = job_.state.reservations().at(file).made().name();
    spdlog::warn("{} in {} is lost if {} had just created it", quote(name.name()),
                 quote(job_.state.display_path(FileId{name.dir()})), job_.sessions.name_of(node));
  }
  std::map<FileId, StepId> files;  // With the step after which the node first opened each.
  for (const auto& [id, handle] : job_.state.member(node).handles) {
    if (!handle.write() || job_.state.inode(FileId{handle.file()}).attr.nlink() == 0) continue;
    job_.commits.on_lost(handle);
    files.emplace(FileId{handle.file()}, StepId{handle.opened_after()});
  }
  for (const auto& [file, opened_after] : files) {
    const std::string doubt =
        fmt::format("{} may lack its last writes (it was open on {})",
                    quote(job_.state.display_path(file)), job_.sessions.name_of(node));
    spdlog::warn("{}", doubt);
    const Inode& inode = job_.state.inode(file);
    const BodyId id = inode.body;
    const Body& body = *job_.state.find(id);
    // Other nodes' closes say nothing of this one's part.
    const StepId final_through = std::max(opened_after, StepId{job_.state.job().begun_through()});
    const bool unfinished = body.hidden && std::ranges::all_of(body.commits, [&](StepId step) {
                              const NodeId closer{job_.state.log().at(step).commit().node()};
                              return closer != NodeId{} && closer != node && step > final_through;
                            });
    // With no write since a close, it was most likely only waiting for its release, or for a lock.
    if (!job_.state.has_uncommitted_changes(inode) && (!unfinished || body.commits.empty()))
      continue;
    const bool replaces_contents = unfinished && raw(id) != raw(file) && !body.over_empty;
    if (inode.attr.size() == 0 && !replaces_contents) continue;
    job_.ledger.record_with([&](pb::Event& event) { event.set_lost(doubt); });
    // Half a new file must not take the name of a whole one.
    if (unfinished) {
      job_.ledger.record_with(
          [&](pb::Event& event) { event.mutable_abandoned()->set_body(raw(id)); });
    }
  }
}

void JobRequests::on_dead(NodeId node) {
  if (const Size backlog = job_.state.member(node).backlog; backlog > Size{}) {
    spdlog::warn("{} is declared dead, with {} undrained", job_.sessions.name_of(node),
                 format_size(backlog));
  }
  job_.sessions.end(node);
  give_up_open_files(node);
  depart(node, pb::DEAD);
  on_recovered(node);
}

}  // namespace warren

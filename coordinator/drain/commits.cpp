#include "commits.h"

namespace warren {
namespace {

// A file that is held open is published after this long.
constexpr Duration kHeldOpen = 20s;
// Long enough for a description's release, or word of a further write, to arrive.
constexpr Duration kWordFromNode = 100ms;

bool is_firm_commit_of(const pb::Step& step, uint64_t file) {
  return step.file() == file && step.has_commit() && step.commit().firmness() == pb::Commit::FIRM;
}

bool is_tentative(const pb::Step& step) {
  return step.commit().firmness() == pb::Commit::TENTATIVE;
}

}  // namespace

Commits::Commits(Scheduler& scheduler, Ledger& ledger, Recalls& recalls, Demand& demand, Task wake)
    : ledger_(ledger),
      state_(ledger.state()),
      recalls_(recalls),
      demand_(demand),
      frozen_through_(state_.last_step()),
      head_alarm_(scheduler, std::move(wake)),
      held_open_alarm_(scheduler, [this] { commit_files_held_open(); }) {
  on_opened();
}

void Commits::on_opened() { held_open_alarm_.ring_within(2s); }

void Commits::log_commit(FileId file, pb::Commit::Firmness firmness, const pb::Handle* handle) {
  if (state_.inode(file).attr.nlink() == 0) return;
  ledger_.record_with([&](pb::Event& event) {
    pb::Committed& committed = *event.mutable_committed();
    committed.set_file(raw(file));
    committed.set_contended(recalls_.is_contended(file));
    committed.mutable_commit()->set_firmness(firmness);
    if (handle == nullptr) return;
    committed.mutable_commit()->set_node(handle->node());
    committed.mutable_commit()->set_handle(handle->id());
  });
  if (firmness == pb::Commit::FIRM) absorb_neighbours(state_.last_step());
}

StepId Commits::tentative_commit(const pb::Handle& handle) const {
  for (const StepId id : state_.loose_commits(FileId{handle.file()})) {
    const pb::Commit& commit = state_.log().at(id).commit();
    if (commit.node() == handle.node() && commit.handle() == handle.id()) return id;
  }
  return {};
}

void Commits::on_close(const pb::Handle& handle) {
  const FileId file{handle.file()};
  on_reopened(handle);
  const Body* body = state_.find(state_.inode(file).body);
  if (body->hidden) return log_commit(file, pb::Commit::TENTATIVE, &handle);
  log_commit(file, pb::Commit::FIRM, nullptr);
}

void Commits::on_last_close(const pb::Handle& handle, bool dirty) {
  const FileId file{handle.file()};
  if (const StepId id = tentative_commit(handle); id != StepId{}) firm(id);
  const Openers& openers = state_.openers(file);
  const bool last_writer =
      openers.writing_nodes == 1 && openers.nodes.at(NodeId{handle.node()}).writing == 1;
  if (dirty || (last_writer && state_.has_uncommitted_changes(state_.inode(file)))) {
    log_commit(file, pb::Commit::FIRM, nullptr);
  }
}

void Commits::on_reopened(const pb::Handle& handle) {
  if (const StepId id = tentative_commit(handle); id != StepId{}) retract(id);
}

void Commits::on_lost(const pb::Handle& handle) {
  const StepId id = tentative_commit(handle);
  if (id != StepId{} && state_.log().at(id).attr().size() == 0) retract(id);
}

void Commits::commit(FileId file) {
  if (state_.has_uncommitted_changes(state_.inode(file))) {
    log_commit(file, pb::Commit::FIRM, nullptr);
  }
  make_firm(file);
}

void Commits::commit_new_files_in(FileId dir) {
  absl::btree_set<FileId> files;
  for (const auto& [file, openers] : state_.open_files()) {
    const Inode& inode = state_.inode(file);
    if (inode.name.dir == dir && !inode.identity) files.insert(file);
  }
  for (const FileId file : files) commit(file);
}

void Commits::make_firm(FileId file) {
  // Firming one may retract another.
  for (auto loose = state_.loose_commits(file); !loose.empty();
       loose = state_.loose_commits(file)) {
    firm(loose.back());
  }
}

void Commits::unlog(FileId file) {
  if (state_.inode(file).identity) return;
  std::vector<StepId> tail;
  for (auto it = state_.log().rbegin(); it != state_.log().rend(); ++it) {
    const auto& [id, step] = *it;
    if (step.file() != raw(file) || !step.has_commit() || id <= frozen_through_) break;
    tail.push_back(id);
  }
  if (tail.size() != state_.inode(file).pending_steps) return;
  for (const StepId id : tail) retract(id);
}

void Commits::log_directory_times() {
  for (const FileId dir : std::exchange(retimed_, {})) {
    if (const Inode* inode = state_.find(dir); inode != nullptr && inode->attr.nlink() > 0) {
      ledger_.record_with([&](pb::Event& event) { event.set_directory_retimed(raw(dir)); });
    }
  }
}

void Commits::firm(StepId id) {
  ledger_.record_with([&](pb::Event& event) { event.set_step_firmed(raw(id)); });
  absorb_neighbours(id);
}

void Commits::retract(StepId id) {
  ledger_.record_with([&](pb::Event& event) { event.set_step_retracted(raw(id)); });
}

// With nothing between them, one commit does for two. That is what lets the ranks' closes of one
// shared file drain as whole chunks.
void Commits::absorb_neighbours(StepId id) {
  const State::Log& log = state_.log();
  const uint64_t file = log.at(id).file();
  for (const StepId loose : state_.loose_commits(FileId{file})) {
    if (loose < id && loose > frozen_through_ && !is_tentative(log.at(loose))) retract(loose);
  }
  const auto step = log.find(id);
  const StepId kept_through = std::max(frozen_through_, apart_through_);
  absorb_previous(step, kept_through);
  if (const auto after = std::next(step);
      after != log.end() && is_firm_commit_of(after->second, file)) {
    absorb_previous(after, kept_through);
  }
}

void Commits::absorb_previous(State::Log::const_iterator step, StepId kept_through) {
  if (step == state_.log().begin()) return;
  const auto& [id, before] = *std::prev(step);
  if (id > kept_through && is_firm_commit_of(before, step->second.file())) retract(id);
}

void Commits::on_synced(StepId step) {
  const auto found = state_.log().find(step);
  if (found != state_.log().end() && is_firm_commit_of(found->second, found->second.file())) {
    absorb_previous(found, frozen_through_);
  }
}

// Time alone must not publish a file that a lost node has left unfinished.
bool Commits::awaits_silent_writer(const Body& body) const {
  return body.hidden && recalls_.has_silent_writer(body.file);
}

Duration Commits::time_left(const pb::Step& step) const {
  const Body& body = *state_.find(BodyId{step.commit().body()});
  const Stamp logged = stamp_from(step.time());
  const bool urgent = demand_.is_wanted(StepId{step.id()}) || demand_.is_pressed();
  const bool blocks_others = state_.log().rbegin()->second.file() != step.file();
  Stamp due = logged;
  if (is_tentative(step)) {
    const Stamp held_open = std::max(body.layers.front().since + kHeldOpen, logged + kWordFromNode);
    due = std::min(held_open, logged + (blocks_others ? 2s : kHeldOpen));
    if (urgent || step.attr().size() == 0) due = logged + kWordFromNode;
  } else if (step.commit().firmness() == pb::Commit::FIRM && !urgent && !blocks_others &&
             StepId{step.id()} > frozen_through_ && state_.openers(body.file).writing_nodes > 0) {
    if (awaits_silent_writer(body)) return kHeartbeat;
    due = logged + (body.hidden ? kHeldOpen : 1s);
  }
  return due - ledger_.time();
}

bool Commits::is_ripe(const pb::Step& step) const {
  return !is_tentative(step) && time_left(step) <= 0s;
}

void Commits::settle_head() {
  while (!state_.log().empty()) {
    const auto& [id, step] = *state_.log().begin();
    if (!step.has_commit() || !(demand_.is_flowing() || demand_.is_wanted(id))) return;
    if (const Duration left = time_left(step); left > 0s) return head_alarm_.ring_within(left);
    if (!is_tentative(step)) return freeze_through(id);
    // A shell closes a redirection's first descriptor before anything is written. But a file that
    // was written, mapped and closed stays open too, and has been closed for all its user knows.
    step.attr().size() == 0 ? retract(id) : firm(id);
  }
}

void Commits::commit_files_held_open() {
  std::vector<FileId> due;
  for (const auto& [file, openers] : state_.open_files()) {
    if (openers.writing_nodes == 0) continue;
    on_opened();
    const Body& body = *state_.find(state_.inode(file).body);
    const Layer& layer = body.layers.back();
    if (layer.is_changed() && ledger_.time() - layer.since >= kHeldOpen &&
        !awaits_silent_writer(body))
      due.push_back(file);
  }
  std::sort(due.begin(), due.end());
  for (const FileId file : due) {
    const auto loose = state_.loose_commits(file);
    const auto is_timed = [&](StepId id) { return !is_tentative(state_.log().at(id)); };
    if (std::none_of(loose.begin(), loose.end(), is_timed)) {
      log_commit(file, pb::Commit::TIMED, nullptr);
    }
  }
}

}  // namespace warren

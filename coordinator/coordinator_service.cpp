#include "warren/coordinator_service.h"

#include "coordinator.h"
#include "coordinator/limits/nodemap_desk.h"
#include "coordinator/state/job_directory.h"
#include "coordinator/state/journal_files.h"
#include "warren/private_directory.h"

namespace warren {
namespace {

class Service final : public CoordinatorService {
 public:
  Service(EventLoop& loop, Network& network, const GlobalDir& global, const OpenGlobal& open_global,
          const CoordinatorOptions& options)
      : loop_(loop),
        paths_(options.job),
        nodemaps_(options.nodemaps),
        listener_(network.listen(options.listen,
                                 [this](const std::string& route, Bytes message) {
                                   if (serving_) coordinator_->receive(route, message);
                                 })),
        local_(options.state, options.job, kCoordinatorDir, "--state") {
    try {
      open_job(global, open_global, options);
    } catch (const Failure&) {
      if (is_new_job_ && job_directory_) job_directory_->remove();
      if (is_new_job_ || !std::filesystem::exists(local_.path() / kJournalFile)) local_.remove();
      throw;
    }
    serving_ = true;
  }

  std::string endpoint() const override { return listener_->endpoint(); }
  pb::JobStatus status() const override { return coordinator_->status(); }

  void hurry() override { coordinator_->hurry(); }

  bool is_working() const override {
    return coordinator_->is_draining() || coordinator_->is_publishing();
  }
  void save(Callback<void> done) override { coordinator_->make_durable(std::move(done)); }

  void set_aside(NodeId node, bool may_return) override {
    may_return && coordinator_->state().member(node).presence != pb::DEAD
        ? coordinator_->declare_absent(node)
        : coordinator_->declare_dead(node);
  }

  Losses losses(const FindMissing& find_missing, bool abandon) override {
    return coordinator_->losses(find_missing, abandon);
  }

  void finish(bool await_nodes, Callback<void> done) override {
    const pb::JobStatus now = status();
    const auto is_up = [](const pb::NodeStatus& node) { return node.state() == "up"; };
    if (await_nodes && std::any_of(now.nodes().begin(), now.nodes().end(), is_up)) {
      has_awaited_nodes_ = true;
      return loop_.after(20ms, [this, done] { finish(true, done); });
    }
    // The last node's answer must get out before this process ends.
    if (std::exchange(has_awaited_nodes_, false))
      return loop_.after(50ms, [this, done] { finish(true, done); });
    if (std::exchange(finishing_, true)) return;
    // A node that failed has said why, and the rest is for `warren recover`.
    if (await_nodes && !now.errors().empty()) return done(Error{EIO, now.errors(0)});
    coordinator_->drain([this, done](const Result<void>& drained) {
      if (!drained) return done(drained);
      const auto& members = coordinator_->state().members();
      const auto is_present = [](const auto& member) {
        return member.second.presence == pb::PRESENT || member.second.presence == pb::ABSENT;
      };
      if (std::any_of(members.begin(), members.end(), is_present)) {
        return coordinator_->make_durable(done);
      }
      serving_ = false;
      remove_job(done);
    });
  }

 private:
  void open_job(const GlobalDir& global, const OpenGlobal& open_global,
                const CoordinatorOptions& given) {
    job_directory_.emplace(loop_, global, paths_);
    is_new_job_ = !std::filesystem::exists(job_directory_->journal());
    journal_.emplace(loop_, local_.path() / kJournalFile, job_directory_->journal());
    Replayed replayed = load_journal(local_.path() / kJournalFile, job_directory_->journal());
    if (replayed.damaged && !given.accept_damage) {
      fail(EBADMSG, "the job's journal is damaged; stop the job's nodes and run `warren recover`");
    }
    const uint64_t known_nonce = replayed.state.job().job_nonce();
    const Coordinator::Options options{given.job,
                                       clock_domain(),
                                       std::chrono::system_clock::now(),
                                       known_nonce != 0 ? known_nonce : random_number() | 1U,
                                       host_name(),
                                       std::filesystem::absolute(given.state),
                                       {&nodemaps_, [this] { return listener_->sender(); }}};
    global_ = open_global(global, paths_);
    job_directory_->place_marker(options.job_nonce);
    coordinator_.emplace(loop_, *journal_, std::move(replayed), *global_, options,
                         [this](const std::string& route, std::string message) {
                           listener_->send(route, std::move(message));
                         });
    desk_.emplace(loop_, nodemap_socket(given.state, user_name(), given.job), nodemaps_,
                  given.nodemap_owner, coordinator_->state());
    std::optional<Result<void>> durable;
    coordinator_->make_durable([&](Result<void> result) { durable = std::move(result); });
    loop_.run_until([&] { return durable.has_value(); });
    durable->or_throw();
  }

  void remove_job(const Callback<void>& done) {
    if (coordinator_->is_publishing() || journal_->is_busy() || job_directory_->is_busy()) {
      return loop_.after(1ms, [this, done] { remove_job(done); });
    }
    journal_->close();
    job_directory_->remove();
    local_.remove();
    done({});
  }

  EventLoop& loop_;
  JobPaths paths_;
  Nodemaps nodemaps_;
  bool serving_ = false;
  bool has_awaited_nodes_ = false;
  bool finishing_ = false;
  bool is_new_job_ = false;
  std::unique_ptr<Listener> listener_;
  PrivateDirectory local_;
  std::optional<JobDirectory> job_directory_;
  std::optional<JournalFiles> journal_;
  std::unique_ptr<Global> global_;
  std::optional<Coordinator> coordinator_;
  std::optional<NodemapDesk> desk_;
};

}  // namespace

std::unique_ptr<CoordinatorService> CoordinatorService::start(EventLoop& loop, Network& network,
                                                              const GlobalDir& global,
                                                              const OpenGlobal& open_global,
                                                              const CoordinatorOptions& options) {
  check_label("job id", options.job);
  return std::make_unique<Service>(loop, network, global, open_global, options);
}

}  // namespace warren

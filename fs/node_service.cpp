#include "warren/node_service.h"

#include <fmt/format.h>
#include <spdlog/spdlog.h>
#include <unistd.h>

#include "fs/fuse/fuse_server.h"
#include "fs/stage/stage_identity.h"
#include "warren/control.h"
#include "warren/mounts.h"
#include "warren/private_directory.h"
#include "warren/text.h"

namespace warren {
namespace {

constexpr Duration kStatusPatience = 3s;

class Service final : public NodeService {
 public:
  Service(const Parts& parts, NodeOptions options, Task on_ready, Callback<void> on_end)
      : loop_(parts.loop),
        parts_(parts),
        options_(std::move(options)),
        on_ready_(std::move(on_ready)),
        on_end_(std::move(on_end)),
        directory_(options_.stage, options_.job, options_.name, "--stage"),
        is_new_(!has_stage_identity(directory_.path())),
        session_(loop_),
        started_(loop_.now()) {
    try {
      stage_.emplace(loop_, directory_.path(),
                     options_.capacity.value_or(default_capacity(options_.stage)));
      node_.emplace(loop_, parts.network, *stage_, parts.global_files, session_, parts.make_mover,
                    node_options());
      control_.emplace(loop_, control_path(), [this](const auto& request, auto respond) {
        on_control(request, std::move(respond));
      });
    } catch (const Failure&) {
      if (is_new_) directory_.remove();
      throw;
    }
    if (const size_t count = unreadable_records(); count > 0 && !options_.mountpoint.empty()) {
      spdlog::warn("{} records of the stage are damaged, and their writes are lost", count);
    }
    watch_joining();
  }

  void ask_status(std::function<void(const pb::JobStatus&)> done) override {
    pb::Request request;
    request.mutable_status();
    node_->ask(std::move(request), [done = std::move(done)](const Result<pb::Reply>& reply) {
      if (reply) done(reply->status());
    });
  }

  void hurry() override {
    pb::Request request;
    request.mutable_hurry();
    if (node_->has_joined()) node_->ask(std::move(request), [](const auto&) {});
  }

  void terminate() override {
    if (std::exchange(terminating_, true)) return;
    if (!node_->has_joined()) return end(Error{EINTR, "stopped before it had joined the job"});
    hurry();
    watch_coordinator();
    // Applications get to go on for as long as the drain takes.
    drain([this](const Result<void>&) { finish(); });
  }

  void leave() override {
    node_->leave([this](const Result<void>& left) {
      has_left_ = static_cast<bool>(left);
      end(left);
    });
    watch_leaving();
  }

  size_t unreadable_records() const override { return stage_->found().unreadable_records; }

 private:
  Path control_path() const { return directory_.path() / "control"; }

  Node::Options node_options() {
    pb::Profile profile = next_stage_identity(directory_.path());
    profile.set_name(options_.name);
    check_redundancy();
    profile.set_wants_partner(options_.wants_partner);
    profile.set_failure_group(options_.failure_group);
    if (options_.deadline) profile.set_deadline(raw(*options_.deadline));
    if (!options_.mountpoint.empty()) *profile.mutable_view() = options_.view;
    profile.set_page_size(page_size().bytes);
    profile.set_drain_rate(options_.drain_rate.bytes);
    profile.set_stage_path(directory_.path());
    return {.job = options_.job,
            .coordinator = options_.coordinator,
            .listen = endpoint_facing(options_.coordinator),
            .profile = profile,
            .session = random_number() | 1U,
            .clock_domain = clock_domain(),
            .sync_to_stage = options_.sync_to_stage,
            .check_global = [this](uint64_t nonce) { check_global(nonce); },
            .on_ready = [this] { loop_.soon([this] { attach(); }); },
            .on_fatal = [this](const Error& error) { end(error); }};
  }

  // Each node marks its stage before it looks, so of two that start together one sees the other.
  void check_redundancy() const {
    if (!options_.wants_partner || options_.stage_is_shared == false) return;
    const std::string other = options_.stage_is_shared ? "" : host_sharing(directory_.path());
    if (!options_.stage_is_shared && other.empty()) return;
    fail(
        EINVAL,
        fmt::format(
            "the stage is on shared storage ({}), so a partner's copy would be lost along with it; "
            "use --redundancy single, or a --stage on the node's own disk",
            other.empty() ? "as --stage-scope says" : "host " + quote(other) + " uses it too"));
  }

  bool global_has_job() const {
    const std::string marker = JobPaths(options_.job).marker(job_nonce_);
    if (!parts_.global.status(marker)) parts_.global.refresh_parents(marker);
    return parts_.global.status(marker).has_value();
  }

  void check_global(uint64_t job_nonce) {
    job_nonce_ = job_nonce;
    if (global_has_job()) return;
    fail(EXDEV,
         "this node's global is not the coordinator's; give --global the same shared directory");
  }

  void watch_joining() {
    if (node_->has_joined() || ended_) return;
    const auto obstacle = node_->link().obstacle();
    const Duration waited = loop_.now() - started_;
    // A namesake counts as gone only after this long.
    const bool hopeless =
        obstacle && (obstacle->errnum != EBUSY || waited > kSilenceBeforeDeath + 1s);
    if (!hopeless && waited < options_.connect_timeout)
      return loop_.after(50ms, [this] { watch_joining(); });
    end(obstacle.value_or(Error{
        ETIMEDOUT, fmt::format("no coordinator answers at {}; start `warren coordinator` there, or "
                               "check --coordinator",
                               options_.coordinator)}));
  }

  // The coordinator ends once all nodes have left, and its last answer may be lost with it.
  void watch_leaving() {
    loop_.after(1s, [this] {
      if (ended_) return;
      const auto goes_on =
          attempt([this] { return node_->link().silence() < 2 * kHeartbeat || global_has_job(); });
      if (!goes_on || *goes_on) return watch_leaving();
      has_left_ = true;
      end({});
    });
  }

  void watch_coordinator() {
    if (node_->link().silence() < kNodeTimeout)
      return loop_.after(1s, [this] { watch_coordinator(); });
    end(Error{ETIMEDOUT,
              fmt::format("the coordinator at {} does not answer", options_.coordinator)});
  }

  // Finds out what the mount is to show.
  void attach() {
    if (ended_ || terminating_) return;
    if (options_.mountpoint.empty()) return on_ready_();
    pb::Request request;
    request.mutable_attach();
    request.mutable_caller()->set_uid(::geteuid());
    request.mutable_caller()->set_gid(::getegid());
    node_->ask(std::move(request), [this](const Result<pb::Reply>& reply) { mount(reply); });
  }

  void mount(const Result<pb::Reply>& attached) {
    if (ended_ || terminating_) return;
    permits_.emplace(*node_, *stage_, session_);
    server_.emplace(FuseServer{loop_, session_, *node_, *permits_, parts_.global});
    const auto mounted = attempt([&] {
      if (!attached) throw Failure(attached.error());
      const pb::Limits& limits = attached->limits();
      if (limits.view().quota() != 0) node_->writer().allowance().enforce();
      session_.mount(
          fuse_operations(), &*server_,
          {options_.mountpoint, control_path(), options_.allow_other,
           [this] { return stage_->landing_zone(); }, [this] { node_->writer().lanes().collect(); },
           on_ready_, [this] { finish(); }, std::max(FileId{limits.root()}, FileId::root),
           limits.rules().read_only()});
    });
    if (mounted) return;
    if (!stage_->is_empty()) return end(mounted);
    node_->leave([this, mounted](const Result<void>& left) {
      has_left_ = static_cast<bool>(left);
      end(mounted);
    });
  }

  void unmount() {
    if (permits_) permits_->close();
    session_.unmount();
  }

  void drain(Callback<void> done) {
    pb::Request request;
    request.mutable_drain();
    node_->ask(std::move(request), without_value(std::move(done)));
  }

  void finish() {
    if (std::exchange(finishing_, true)) return;
    unmount();
    drain([this](const Result<void>& drained) { drained ? leave() : end(drained); });
  }

  void end(Result<void> result) {
    if (std::exchange(ended_, true)) return;
    unmount();
    const bool removable = has_left_ || (is_new_ && !node_->has_joined());
    if (!result && !removable && node_->has_joined()) {
      result = Error{result.error().errnum,
                     fmt::format("{}. The stage {} is kept; mount again or run `warren recover`",
                                 result.error().message, quote(directory_.path().native()))};
    }
    conclude(result, removable);
  }

  void conclude(const Result<void>& result, bool remove_stage) {
    if (remove_stage && stage_->is_preparing()) {
      return loop_.after(1ms, [=, this] { conclude(result, true); });
    }
    if (remove_stage) directory_.remove();
    for (const auto& waiter : std::exchange(end_waiters_, {})) waiter(result);
    on_end_(result);
  }

  pb::ControlReply local_status() {
    pb::ControlReply reply;
    pb::LocalStatus& local = *reply.mutable_local();
    const GlobalFiles::Description engine = parts_.global_files.describe();
    local.set_job(options_.job);
    local.set_node(options_.name);
    local.set_stage_path(directory_.path());
    local.set_capacity_bytes(stage_->capacity().bytes);
    local.set_used_bytes(stage_->used().bytes);
    local.set_preloaded_bytes(node_->writer().preloaded().bytes);
    local.set_io(engine.io);
    local.set_direct(engine.direct);
    local.set_global_path(fmt::format("/proc/{}/fd/{}", ::getpid(), parts_.global.fd().get()));
    return reply;
  }

  void on_control(const pb::ControlRequest& command, const ControlServer::Respond& respond) {
    const Callback<void> acknowledge = [this, respond](const Result<void>& result) {
      pb::ControlReply reply = local_status();
      if (!result) *reply.mutable_error() = encode(result.error());
      respond(reply);
    };
    pb::Request request;
    switch (command.command_case()) {
      case pb::ControlRequest::kStatus:
        return report_status(respond);
      case pb::ControlRequest::kFinish:
        end_waiters_.push_back(acknowledge);
        return finish();
      case pb::ControlRequest::kAwaitEnd:
        return end_waiters_.push_back(acknowledge);
      case pb::ControlRequest::kDescribe:
        return acknowledge({});
      case pb::ControlRequest::kDrain:
        return drain(acknowledge);
      case pb::ControlRequest::kPause:
        request.set_pause(command.pause());
        break;
      case pb::ControlRequest::kHurry:
        hurry();
        return acknowledge({});
      case pb::ControlRequest::kDeclareDead:
        request.set_declare_dead(command.declare_dead());
        break;
      case pb::ControlRequest::COMMAND_NOT_SET:
        return acknowledge(Error{ENOSYS, "the node does not know that command"});
    }
    node_->ask(std::move(request), without_value(acknowledge));
  }

  // Without the job's part, if the coordinator does not answer in time.
  void report_status(const ControlServer::Respond& respond) {
    const auto pending = std::make_shared<ControlServer::Respond>(respond);
    const auto answer = [this, pending](const Result<pb::Reply>& reply) {
      pb::ControlReply status = local_status();
      if (reply) *status.mutable_job() = reply->status();
      if (*pending) std::exchange(*pending, nullptr)(status);
    };
    pb::Request request;
    request.mutable_status();
    node_->ask(std::move(request), answer);
    loop_.after(kStatusPatience, [answer] { answer(Error{ETIMEDOUT}); });
  }

  EventLoop& loop_;
  Parts parts_;
  NodeOptions options_;
  Task on_ready_;
  Callback<void> on_end_;
  PrivateDirectory directory_;
  bool is_new_;
  FuseSession session_;
  std::optional<Stage> stage_;
  std::optional<Node> node_;
  std::optional<Permits> permits_;
  std::optional<FuseServer> server_;
  std::optional<ControlServer> control_;
  Instant started_;
  uint64_t job_nonce_ = 0;
  bool terminating_ = false;
  bool finishing_ = false;
  bool has_left_ = false;
  bool ended_ = false;
  std::vector<Callback<void>> end_waiters_;
};

}  // namespace

Size default_capacity(const Path& stage) {
  std::error_code missing;
  auto space = std::filesystem::space(stage, missing);
  if (missing) space = std::filesystem::space(stage.parent_path(), missing);
  return std::max(kMinCapacity, Size{missing ? 0 : space.available / 2});
}

std::unique_ptr<NodeService> NodeService::start(const Parts& parts, const NodeOptions& options,
                                                Task on_ready, Callback<void> on_end) {
  check_label("job id", options.job);
  check_label("node name", options.name);
  if (options.capacity && *options.capacity < kMinCapacity) {
    fail(EINVAL, fmt::format("a stage of {} is too small; give --capacity at least {}",
                             format_size(*options.capacity), format_size(kMinCapacity)));
  }
  NodeOptions resolved = options;
  if (!options.mountpoint.empty()) {
    FuseSession::check_usable(options.mountpoint);
    resolved.mountpoint = resolve_mountpoint(options.mountpoint);
    const Path inside =
        std::filesystem::weakly_canonical(options.stage).lexically_relative(resolved.mountpoint);
    if (!inside.empty() && *inside.begin() != "..") {
      fail(EINVAL, "the mount would cover its own stage; give --stage a directory outside it");
    }
  }
  return std::make_unique<Service>(parts, resolved, std::move(on_ready), std::move(on_end));
}

}  // namespace warren

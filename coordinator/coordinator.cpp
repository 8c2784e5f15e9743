#include "coordinator.h"

namespace warren {

Coordinator::Coordinator(Scheduler& scheduler, Journal& journal, Replayed replayed, Global& global,
                         const Options& options, Sessions::Send send)
    : settle_(scheduler, [this] { settle(); }),
      ledger_(scheduler, journal, std::move(replayed), options.time_of_day, waker()),
      sessions_(scheduler, ledger_,
                {options.job, options.clock_domain, global.capabilities().max_file_size},
                std::move(send), *this),
      facts_(scheduler, ledger_, sessions_, global, waker()),
      recalls_(scheduler, ledger_, sessions_),
      reservations_(scheduler, ledger_, sessions_),
      demand_(state(), sessions_,
              [this] {
                drainer_.on_demand();
                publishing_.on_demand();
                settle_.ring_soon();
              }),
      commits_(scheduler, ledger_, recalls_, demand_, waker()),
      drainer_(scheduler, ledger_, sessions_, recalls_, demand_, commits_, global.paths(), waker()),
      publishing_(scheduler, ledger_, global, facts_, demand_, commits_, drainer_, waker()),
      reclaimer_(scheduler, ledger_, sessions_, demand_),
      leases_(scheduler, ledger_, sessions_),
      context_{scheduler,
               ledger_,
               state(),
               sessions_,
               global,
               facts_,
               recalls_,
               reservations_,
               demand_,
               commits_,
               Permissions(global.capabilities())},
      partners_(scheduler, ledger_, sessions_),
      pacing_(context_, drainer_, publishing_),
      lock_requests_(context_),
      file_requests_(context_, lock_requests_),
      name_requests_(context_, leases_, file_requests_),
      attr_requests_(context_, leases_, file_requests_),
      job_requests_(context_, file_requests_, drainer_, [this] { on_membership_change(); }),
      admission_(options.admission),
      gate_(context_, name_requests_) {
  ledger_.record_with([&](pb::Event& event) {
    event.mutable_started()->set_epoch(state().epoch() + 1);
    event.mutable_started()->set_job_nonce(options.job_nonce);
    event.mutable_started()->set_host(options.host);
    event.mutable_started()->set_state(options.state);
  });
  const std::optional<Finding> root = global.examine("");
  if (!root) fail(ENOENT, "global has disappeared");
  ledger_.record_with([&](pb::Event& event) {
    pb::Learned& learned = *event.mutable_learned();
    learned.set_file(raw(FileId::root));
    *learned.mutable_attr() = root->status.attr;
    *learned.mutable_identity() = root->status.identity;
    learned.set_access(root->access);
  });
}

Task Coordinator::waker() {
  return [this] { settle_.ring_soon(); };
}

// Runs after each burst of input. Answers go out first, since applications wait for them.
void Coordinator::settle() {
  send_output();
  commits_.settle_head();
  const Changes changes = ledger_.take_changes();
  reclaimer_.advance(changes);
  drainer_.advance(changes);
  publishing_.advance();
  demand_.release_waiters();
  job_requests_.release_leavers();
}

void Coordinator::send_output() {
  // The hybrid clock runs ahead by the nodes' error. A write that begins after an answer must not
  // be stamped early enough to join a commit that came before that answer's step.
  // A lead that no such error explains comes from a node's fault, and must not stop the job.
  const Duration early = state().latest_cut() - ledger_.time();
  if (early > 0s && early < kNodeTimeout) return settle_.ring_within(early);
  if (ledger_.flush()) return sessions_.flush();
  // The local journal cannot be written, so answers wait for the one on global.
  if (std::exchange(awaiting_journal_, true)) return;
  ledger_.make_durable([this](const Result<void>& result) {
    context_.scheduler.after(result ? 0s : 1s, [this] {
      awaiting_journal_ = false;
      send_output();
    });
  });
}

void Coordinator::on_membership_change() {
  partners_.on_membership_change();
  pacing_.on_membership_change();
}

void Coordinator::on_report(NodeId node, const pb::Request& request) {
  file_requests_.report(node, request);
  for (const uint32_t segment : request.report().sealed_segments()) {
    reclaimer_.on_sealed(node, SegmentId{segment});
  }
  recalls_.on_watermark(node, stamp_from(request.watermark()));
  if (!job_requests_.is_leaving(node)) demand_.set_stage_full(node, request.stage_full());
  if (request.has_recovered() || request.progress().quiet()) on_membership_change();
  if (request.copied_to() != 0) partners_.on_copied(node, NodeId{request.copied_to()});
  // A node that reaches its limit asks with a bare report.
  if (request.has_recovered() || request.operation_case() == pb::Request::OPERATION_NOT_SET) {
    pacing_.advise(node, Size{request.written()});
  }
}

void Coordinator::on_call(const CallPtr& call) {
  if (call->limited && !gate_.passes(call)) return;
  const pb::Request& request = call->request;
  switch (request.operation_case()) {
    case pb::Request::kLookup:
      return name_requests_.lookup(call, request.lookup());
    case pb::Request::kMake:
      if (pacing_.has_time_for(call)) name_requests_.make(call, request.make());
      // A reservation that has to wait would only be in the way of the create itself.
      if (request.make().ahead()) sessions_.refuse(call, {EAGAIN});
      return;
    case pb::Request::kLink:
      return name_requests_.link(call, request.link());
    case pb::Request::kRemove:
      return name_requests_.remove(call, request.remove());
    case pb::Request::kRename:
      return name_requests_.rename(call, request.rename());
    case pb::Request::kList:
      return name_requests_.list(call, FileId{request.list()});
    case pb::Request::kGetAttr:
      return attr_requests_.get(call, FileId{request.get_attr()});
    case pb::Request::kSetAttr:
      return attr_requests_.set(call, request.set_attr());
    case pb::Request::kAccess:
      return attr_requests_.access(call, request.access());
    case pb::Request::kReadLink:
      return attr_requests_.read_link(call, FileId{request.read_link()});
    case pb::Request::kGetXattrs:
      return attr_requests_.get_xattrs(call, FileId{request.get_xattrs()});
    case pb::Request::kSetXattr:
      return attr_requests_.set_xattr(call, request.set_xattr());
    case pb::Request::kOpen:
      return file_requests_.open(call, FileId{request.open().file()}, request.open());
    case pb::Request::kClose:
      return file_requests_.close(call, request.close());
    case pb::Request::kSync:
      return file_requests_.sync(call, request.sync());
    case pb::Request::kLocate:
      return file_requests_.locate(call, request.locate());
    case pb::Request::kAppend:
      return file_requests_.append(call, FileId{request.append()});
    case pb::Request::kAllocate:
      return file_requests_.allocate(call, request.allocate());
    case pb::Request::kLock:
      return lock_requests_.lock(call, request.lock());
    default:
      return on_job_call(call);
  }
}

void Coordinator::on_job_call(const CallPtr& call) {
  const pb::Request& request = call->request;
  pb::Reply reply;
  switch (request.operation_case()) {
    case pb::Request::kDrain:
      return job_requests_.drain(sessions_.answerer(call));
    case pb::Request::kLeave:
      return job_requests_.leave(call);
    case pb::Request::kDeclareDead:
      return job_requests_.declare_dead(call, request.declare_dead());
    case pb::Request::kCancel:
      sessions_.cancel(call->node, RequestId{request.cancel()});
      break;
    case pb::Request::kProgress:
      if (request.progress().epoch() != state().epoch()) break;
      drainer_.on_progress(call->node, request.progress());
      file_requests_.stage_syncs().on_progress(call->node, request.progress());
      for (const uint64_t file : request.progress().shared_files()) {
        recalls_.on_told(call->node, FileId{file});
      }
      break;
    case pb::Request::kRecovered:
      job_requests_.on_recovered(call->node);
      break;
    case pb::Request::kStatus:
      *reply.mutable_status() = status();
      break;
    case pb::Request::kPause:
      job_requests_.pause(request.pause());
      break;
    case pb::Request::kHurry:
      hurry();
      break;
    default:  // A report, or a heartbeat.
      break;
  }
  sessions_.answer(call, std::move(reply));
}

}  // namespace warren

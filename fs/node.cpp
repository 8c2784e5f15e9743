#include "node.h"

#include <spdlog/spdlog.h>

namespace warren {

Node::Node(Scheduler& scheduler, Network& network, Stage& stage, GlobalFiles& global,
           KernelCaches& kernel, const MakeMover& make_mover, Options options)
    : options_(std::move(options)),
      stage_(stage),
      peers_(scheduler, network, options_.listen, stage),
      copier_(scheduler, stage, peers_, options_.profile.incarnation()),
      reporter_(scheduler, stage, [this] { link_.tell(); }),
      link_(scheduler, network, clock_, link_options(), *this),
      files_(link_, kernel),
      leases_(scheduler, link_, files_),
      writer_(scheduler, link_, clock_, stage, reporter_, copier_, files_),
      reader_(scheduler, files_, peers_, global),
      ahead_(scheduler, link_, files_, writer_, reporter_),
      mover_(make_mover(scheduler, peers_, global)),
      progress_alarm_(scheduler, [this] { send_progress(); }) {}

Link::Options Node::link_options() const {
  Link::Options link{options_.coordinator, {}, options_.session, options_.clock_domain};
  link.hello.set_job(options_.job);
  link.hello.set_job_nonce(stage_.found().job_nonce);
  *link.hello.mutable_profile() = options_.profile;
  link.hello.mutable_profile()->set_endpoint(peers_.endpoint());
  return link;
}

void Node::complete(pb::Request& request) {
  writer_.lanes().collect();
  if (reporter_.is_urgent()) link_.send_soon();  // The request itself may be in no hurry.
  reporter_.fill(request);
  request.set_stage_full(writer_.is_throttled());
  request.set_written(writer_.written().bytes);
  request.set_copied_to(raw(copier_.copied_to()));
  if (replaying_) request.mutable_report()->set_replayed(true);
  if (!replaying_ && !writer_.lanes().is_collecting()) request.set_watermark(raw(link_.heard()));
}

void Node::on_welcome(const pb::Welcome& welcome) {
  if (!has_joined()) {
    const auto checked = attempt([&] { options_.check_global(welcome.job_nonce()); });
    if (!checked) {
      const auto give_up = [this, checked](const Result<void>&) { on_refused(checked.error()); };
      // With nothing staged it can take back having joined, so that the job does not wait for it.
      return stage_.is_empty() ? leave(give_up) : give_up({});
    }
    join(welcome);
  }
  reporter_.report_sealed(stage_.sealed());
  reporter_.send_soon();
  progress_.Clear();
  grants_held_ = 0;
  mover_->quiesce([this, epoch = link_.epoch()] {
    note_progress(epoch, [](pb::Progress& progress) { progress.set_quiet(true); });
  });
}

void Node::join(const pb::Welcome& welcome) {
  self_ = NodeId{welcome.node()};
  peers_.set_identity(welcome.job_nonce(), self_);
  writer_.start(self_, Offset{welcome.max_file_size()}, !options_.profile.wants_partner());
  clock_.observe(stamp_from(welcome.reported_through()));
  for (StagedWrite write : stage_.found().writes) {
    clock_.observe(write.extent.stamp);
    write.extent.node = self_;
    if (raw(write.extent.stamp) <= welcome.reported_through()) continue;
    write.is_creation() ? reporter_.note_claim(write.file, write.extent.stamp)
                        : reporter_.add(write.file, write.extent, {});
  }
  stage_.start(welcome.job_nonce(), SegmentId{welcome.last_segment()},
               [this] { writer_.on_room(); });
  link_.tell();
  replaying_ = false;
  pb::Request request;
  request.mutable_recovered();
  link_.call(std::move(request), [this](const Result<pb::Reply>&) { options_.on_ready(); });
}

void Node::on_refused(const Error& error) {
  link_.close();
  mover_->quiesce([] {});
  options_.on_fatal(error);
}

template <class Fill>
void Node::note_progress(uint64_t epoch, Fill fill) {
  if (epoch != link_.epoch()) return;
  progress_.set_epoch(epoch);
  fill(progress_);
  // While the mover has plenty left to do, news of finished grants can wait for more.
  constexpr size_t kPlenty = 8;
  const auto finished = static_cast<size_t>(progress_.grants_size());
  const bool can_wait = progress_.shared_files().empty() && !progress_.quiet() &&
                        progress_.synced().empty() &&
                        grants_held_ > std::max(kPlenty, 4 * finished);
  can_wait ? progress_alarm_.ring_within(100ms) : progress_alarm_.ring_soon();
}

void Node::send_progress() {
  if (progress_.epoch() == 0) return;
  pb::Request request;
  request.mutable_progress()->Swap(&progress_);
  link_.tell(std::move(request));
}

void Node::on_orders(const pb::Orders& orders) {
  if (!has_joined()) return;
  const uint64_t epoch = link_.epoch();
  if (orders.recall()) reporter_.send_soon();
  if (orders.end_reservations()) ahead_.give_up_all();
  for (const uint64_t file : orders.share()) {
    files_.share(FileId{file}, [this, epoch, file] {
      note_progress(epoch, [&](pb::Progress& progress) { progress.add_shared_files(file); });
    });
  }
  for (const pb::Grant& grant : orders.grants()) {
    ++grants_held_;
    mover_->accept(grant, [this, epoch, id = grant.id()](const Result<pb::Identity>& result) {
      --grants_held_;
      note_progress(epoch, [&](pb::Progress& progress) {
        pb::GrantDone& done = *progress.add_grants();
        done.set_grant(id);
        if (result) *done.mutable_identity() = *result;
        if (!result) *done.mutable_error() = encode(result.error());
      });
    });
  }
  for (const uint32_t segment : orders.free_segments()) {
    stage_.free(SegmentId{segment});
    copier_.on_freed(SegmentId{segment});
  }
  for (const pb::Moved& moved : orders.moved()) peers_.on_moved(moved);
  if (orders.has_partner()) copier_.set_partner(orders.partner());
  for (const std::string& endpoint : orders.released_partners()) copier_.release(endpoint);
  if (orders.sync_through() != 0) sync_stage(orders.sync_through());
  if (orders.has_write_until()) writer_.set_limit(Size{orders.write_until()});
  if (orders.return_allowance()) writer_.allowance().give_back();
  if (orders.has_drain_error()) writer_.on_drain_error(decode(orders.drain_error()));
}

void Node::sync_stage(int64_t through) {
  const Join join([this, through, epoch = link_.epoch()](const Result<void>& result) {
    note_progress(epoch, [&](pb::Progress& progress) {
      pb::StageSynced& synced = *progress.add_synced();
      synced.set_through(through);
      synced.set_failed(!result);
    });
  });
  if (options_.profile.wants_partner()) copier_.await_copy(true, join.part());
  stage_.sync(join);
}

// What the coordinator stamped must lie in the past when the call returns, as for a write.
Link::Answer Node::after_clock(Link::Answer answer) {
  return [this, answer = std::move(answer)](const Result<pb::Reply>& reply) {
    writer_.lanes().collect();
    if (!reply || !reply->write_through())
      return writer_.outwait_clock([answer, reply] { answer(reply); });
    sync_to_global(FileId{reply->file()}, [answer, reply](const Result<void>& synced) {
      synced ? answer(reply) : answer(synced.error());
    });
  };
}

RequestId Node::ask(pb::Request request, Link::Answer answer) {
  const pb::SetAttr& set_attr = request.set_attr();
  answer = [resume = leases_.suspend_for(request),
            answer = std::move(answer)](Result<pb::Reply> reply) {
    resume();
    answer(std::move(reply));
  };
  if (request.has_set_attr() || request.has_allocate()) answer = after_clock(std::move(answer));
  if (Handle* handle = files_.find(HandleId{request.lock().lock().handle()})) {
    handle->has_locked = true;
    handle->file->lock_owners.insert(request.lock().lock().owner());
  }
  if (request.has_lookup()) {
    ahead_.knows_absent(request) ? answer(Error{ENOENT})
                                 : leases_.lookup(std::move(request), std::move(answer));
  } else if (request.has_get_attr()) {
    leases_.get_attr(std::move(request), std::move(answer));
  } else if (set_attr.has_size() || request.has_allocate()) {
    const FileId file{request.has_allocate() ? request.allocate().span().file() : set_attr.file()};
    files_.resize(file, std::move(request), std::move(answer));
  } else {
    return files_.call(std::move(request), std::move(answer));
  }
  return {};
}

void Node::open(pb::Request request, Callback<OpenFiles::Opened> done) {
  const bool truncates = request.open().truncate() || request.make().open().truncate();
  const Task resume = leases_.suspend_for(request);
  const auto on_opened = [this, truncates, resume, next = ahead_.predict_after(request),
                          done = std::move(done)](Result<OpenFiles::Opened> opened) {
    resume();
    if (!opened) return done(std::move(opened));
    leases_.on_opened(opened->reply);
    files_.find(opened->handle)->next_create = next;
    const auto finish = [=, this](const auto& ready) {
      if (ready) return done(opened);
      files_.release(opened->handle);
      done(ready.error());
    };
    if (truncates && !opened->reply.created()) return after_clock(finish)(opened->reply);
    reader_.prepare(files_.find(opened->handle)->file, opened->reply, finish);
  };
  if (auto claimed = ahead_.claim(request)) return on_opened(std::move(*claimed));
  files_.open(std::move(request), on_opened);
}

// If the partner cannot keep a copy, global is the next safe place.
void Node::await_partner(FileId file, Callback<void> done) {
  copier_.await_copy(false, [this, file, done = std::move(done)](const Result<void>& copied) {
    copied ? done({}) : sync_to_global(file, done);
  });
}

void Node::flush(HandleId id, uint64_t lock_owner, Callback<void> done) {
  const Handle* handle = files_.find(id);
  if (handle->file->has_lost_writes) done = [done](const Result<void>&) { done(Error{EIO}); };
  if (!handle->dirty) return files_.flush(id, lock_owner, std::move(done));
  await_partner(handle->file->id, [=, this, done = std::move(done)](const Result<void>& safe) {
    const Handle* closing = files_.find(id);
    if (closing == nullptr) return done(safe);
    if (closing->next_create && !closing->closed_dirty) ahead_.reserve(*closing->next_create);
    files_.flush(id, lock_owner, [=](const Result<void>& closed) { done(safe ? closed : safe); });
  });
}

void Node::sync_to_global(FileId file, Callback<void> done) {
  pb::Request request;
  request.mutable_sync()->set_file(raw(file));
  link_.call(std::move(request), without_value(std::move(done)));
}

void Node::sync(FileId file, Callback<void> done) {
  if (const OpenFilePtr open = files_.find(file); open && open->has_lost_writes)
    return done(Error{EIO});
  if (!options_.sync_to_stage) return sync_to_global(file, std::move(done));
  pb::Request request;
  request.mutable_sync()->set_file(raw(file));
  request.mutable_sync()->set_stage_only(true);
  link_.call(std::move(request), without_value(std::move(done)));
}

void Node::leave(Callback<void> done) {
  pb::Request request;
  request.mutable_leave();
  link_.call(std::move(request), without_value(std::move(done)));
}

}  // namespace warren

#pragma once

#include "create_ahead.h"
#include "leases.h"
#include "peers.h"
#include "reader.h"
#include "writer.h"

namespace warren {

// A node's protocol logic, put together. It touches the world only through what it is given, so a
// simulation can stand in for the kernel, the network, the clock and global.
class Node final : private Link::Observer {
 public:
  struct Options {
    std::string job;
    std::string coordinator;
    std::string listen;
    pb::Profile profile;
    uint64_t session = 0;
    std::string clock_domain;
    bool sync_to_stage = false;
    // Throws unless this node's global is that of the job with this nonce.
    std::function<void(uint64_t job_nonce)> check_global;
    // Once, when the node has joined and its stage is reported.
    Task on_ready;
    // The node cannot go on. Its stage is intact.
    std::function<void(const Error&)> on_fatal;
  };

  Node(Scheduler& scheduler, Network& network, Stage& stage, GlobalFiles& global,
       KernelCaches& kernel, const MakeMover& make_mover, Options options);

  // Any request but an open or a close. Returns its id, if it is one that can be cancelled.
  RequestId ask(pb::Request request, Link::Answer answer);
  void open(pb::Request request, Callback<OpenFiles::Opened> done);
  // One of the handle's descriptors is being closed.
  void flush(HandleId id, uint64_t lock_owner, Callback<void> done);
  void sync(FileId file, Callback<void> done);
  void sync_to_global(FileId file, Callback<void> done);
  // Calls back when the job needs nothing from this node's stage any more.
  void leave(Callback<void> done);

  OpenFiles& files() { return files_; }
  Reader& reader() { return reader_; }
  Writer& writer() { return writer_; }
  const Link& link() const { return link_; }
  NodeId id() const { return self_; }
  bool has_joined() const { return self_ != NodeId{}; }

 private:
  void on_welcome(const pb::Welcome& welcome) override;
  void on_orders(const pb::Orders& orders) override;
  void on_refused(const Error& error) override;
  void on_lease(Instant until) override { mover_->renew_lease(until); }
  void complete(pb::Request& request) override;

  void join(const pb::Welcome& welcome);
  Link::Options link_options() const;
  // Progress is for the coordinator that gave the order, and dropped if that one has gone.
  template <class Fill>
  void note_progress(uint64_t epoch, Fill fill);
  void send_progress();
  void sync_stage(int64_t through);
  void await_partner(FileId file, Callback<void> done);
  Link::Answer after_clock(Link::Answer answer);

  Options options_;
  Stage& stage_;
  JobClock clock_;
  Peers peers_;
  PartnerCopier copier_;
  Reporter reporter_;
  Link link_;
  OpenFiles files_;
  Leases leases_;
  Writer writer_;
  Reader reader_;
  CreateAhead ahead_;
  std::unique_ptr<Mover> mover_;
  NodeId self_{};
  bool replaying_ = true;
  size_t grants_held_ = 0;
  pb::Progress progress_;
  Alarm progress_alarm_;
};

}  // namespace warren

#include "node_client.h"

#include <spdlog/spdlog.h>

#include "cli/progress_bar.h"
#include "warren/mounts.h"
#include "warren/text.h"

namespace warren {

NodeClient::NodeClient(const Path& mountpoint) : mountpoint_(resolve_mountpoint(mountpoint)) {
  const auto mount = find_mount(mountpoint_);
  if (!mount) {
    fail(EINVAL, quote(mountpoint.native()) +
                     " is not a mount point of warren; `findmnt -t fuse.warren` lists them");
  }
  socket_ = mount->source;
}

ControlCall NodeClient::begin(const pb::ControlRequest& request) const {
  auto call = attempt([&] { return ControlCall(socket_, request); });
  if (call) return std::move(*call);
  fail(call.error().errnum,
       call.error().message +
           (call.error().errnum == EACCES
                ? "; run this as the job's user"
                : "; run its `warren mount` again to resume, or `warren recover`"));
}

pb::ControlReply NodeClient::status() const {
  pb::ControlRequest request;
  request.mutable_status();
  const ControlCall call = begin(request);
  if (!call.wait_for(10s))
    fail(ETIMEDOUT, "the mount's node does not answer; is its process stopped?");
  return call.reply();
}

void NodeClient::hurry() const {
  pb::ControlRequest request;
  request.mutable_hurry();
  begin(request);
}

ControlCall NodeClient::begin_finish() const {
  pb::ControlRequest request;
  request.mutable_finish();
  return begin(request);
}

bool NodeClient::drain(const std::function<bool()>& keep_waiting) const {
  pb::ControlRequest request;
  request.mutable_drain();
  const ControlCall call = begin(request);
  ProgressBar bar;
  while (!call.wait_for(100ms)) {
    if (!keep_waiting()) return false;
    if (!bar.is_visible()) continue;
    const pb::JobStatus job = status().job();
    bar.show(Size{job.drained_bytes()}, Size{job.backlog_bytes()}, job.pending_steps());
  }
  call.reply();
  return true;
}

bool report_mishaps(const pb::JobStatus& status) {
  for (const std::string& conflict : status.conflicts()) spdlog::warn("{}", conflict);
  for (const std::string& loss : status.losses()) spdlog::error("lost: {}", loss);
  return status.losses().empty();
}

Path uncovered(const Path& global) {
  // A descriptor's path leads under the mount already.
  if (global.native().starts_with("/proc/") || !find_mount(resolve_mountpoint(global)))
    return global;
  pb::ControlRequest request;
  request.mutable_describe();
  const auto reply = attempt([&] { return NodeClient(global).begin(request).reply(); });
  if (reply) return reply->local().global_path();
  clear_stale_mount(global);
  return global;
}

}  // namespace warren

#include "gate.h"

#include <absl/strings/str_split.h>
#include <fmt/format.h>

#include "admission.h"
#include "request_check.h"
#include "warren/text.h"

namespace warren {
namespace {

bool is_repeat(const pb::Written& written, const Member& member) {
  const std::vector<Extent> extents = decode(written.extents());
  return std::all_of(extents.begin(), extents.end(),
                     [&](const Extent& extent) { return extent.stamp <= member.reported_through; });
}

// The job's troubles name its files.
void redact(const std::string& fileset, pb::Reply& reply) {
  if (fileset.empty()) return;
  std::string inside = quote(fileset + "/");
  inside.pop_back();
  const auto hide = [&](std::string& message) {
    if (message.find(inside) == std::string::npos)
      message = "something outside this node's fileset; `warren status` on another node says what";
  };
  if (reply.has_error()) return hide(*reply.mutable_error()->mutable_message());
  if (!reply.has_status()) return;
  pb::JobStatus& status = *reply.mutable_status();
  for (auto* messages :
       {status.mutable_errors(), status.mutable_conflicts(), status.mutable_losses()})
    std::for_each(messages->begin(), messages->end(), hide);
}

}  // namespace

// Whether a file may be written was decided when it was opened.
void Gate::on_request(Call& call) const {
  if (!call.request.has_report()) return;
  const Member& member = job_.state.member(call.node);
  const pb::Rules& rules = member.profile.limits().rules();
  pb::Report& report = *call.request.mutable_report();
  for (pb::Written& written : *report.mutable_written()) {
    const FileId file{written.file()};
    if (job_.state.openers(file).writes(call.node) || job_.state.is_reserved_by(file, call.node)) {
      if (!rules.admin()) written.set_unprivileged(true);
      continue;
    }
    // Neither reaches the file: a repeat is skipped, and a replayed write is salvaged.
    require(is_repeat(written, member) || (report.replayed() && !rules.read_only()), EBADF);
    written.set_unprivileged(false);
  }
}

bool Gate::passes(const CallPtr& call) {
  const pb::Limits& limits = profile_of(*call).limits();
  if (!std::exchange(call->mapped, true) && maps_ids(limits.rules()))
    map_request(limits.rules(), call->request);
  switch (call->request.operation_case()) {
    case pb::Request::kAttach:
      attach(call);
      return false;
    case pb::Request::kReserve:
      quotas_.reserve(call, limits);
      return false;
    case pb::Request::kUsage:
      quotas_.describe(call, limits);
      return false;
    default:
      return RequestCheck(job_, limits, call).passes();
  }
}

// The root is found by its path once for each mount. It then stays that directory, wherever it is
// moved. No symlink is followed on the way, since a confined node may have made it.
void Gate::attach(const CallPtr& call) {
  const pb::Profile& profile = profile_of(*call);
  const pb::Limits& limits = profile.limits();
  std::vector<std::string> names = absl::StrSplit(limits.rules().fileset(), '/', absl::SkipEmpty());
  if (limits.view().per_node()) names.push_back(profile.name());
  FileId dir = FileId::root;
  std::string path;
  for (const std::string& next : names) {
    const pb::Name name = name_in(dir, next);
    if (!job_.facts.has_examined(call, name)) return;
    dir = job_.state.file_at(name);
    path = join_path(path, next);
    const bool is_own = limits.view().per_node() && &next == &names.back();
    if (dir == FileId{} && is_own) return make_own_directory(call, name);
    if (dir == FileId{} || !job_.state.inode(dir).is_directory()) {
      fail(
          dir == FileId{} ? ENOENT : ENOTDIR,
          fmt::format("{} on global is not a directory, and this node is confined to {}; {}",
                      quote(path), is_own ? "it" : "the fileset " + quote(limits.rules().fileset()),
                      dir == FileId{} ? "create it" : "move it away"));
    }
  }
  pb::Reply reply;
  reply.set_file(raw(dir));
  job_.sessions.answer(call, std::move(reply));
}

void Gate::make_own_directory(const CallPtr& call, const pb::Name& name) {
  pb::Limits of_parent = profile_of(*call).limits();
  of_parent.set_root(name.dir());
  pb::Make make;
  *make.mutable_name() = name;
  make.set_mode(S_IFDIR | ACCESSPERMS);
  make.set_umask(of_parent.view().umask());
  const auto made = attempt([&] {
    if (RequestCheck(job_, of_parent, call).may_make(make)) names_.make(call, make);
  });
  if (made) return;
  const int errnum = made.error().errnum;
  fail(errnum,
       system_error(errnum, "cannot create this node's directory " + quote(name.name())).message +
           "; create it on global, or use --layout shared");
}

void Gate::on_reply(const Call& call, pb::Reply& reply) {
  const pb::Limits& limits = profile_of(call).limits();
  const pb::Request& request = call.request;
  if (request.has_attach() && !reply.has_error()) {
    job_.ledger.record_with([&](pb::Event& event) {
      event.mutable_attached()->set_node(raw(call.node));
      event.mutable_attached()->set_root(reply.file());
    });
    // Not the mappings, which are the coordinator's business.
    reply.mutable_limits()->set_root(reply.file());
    reply.mutable_limits()->mutable_rules()->set_read_only(limits.rules().read_only());
    *reply.mutable_limits()->mutable_view() = limits.view();
  }
  if (reply.has_listing() && request.list() == limits.root())
    reply.mutable_listing()->set_parent_ino(reply.listing().own_ino());
  if ((request.has_status() || request.has_drain()) && is_outranked(job_.state, limits.rules()))
    redact(limits.rules().fileset(), reply);
  if (!maps_ids(limits.rules())) return;
  if (reply.has_xattrs()) {
    MappedCaller(job_, limits.rules(), call)
        .hide_unreadable(job_.state.inode(FileId{request.get_xattrs()}), *reply.mutable_xattrs());
  }
  map_reply(limits.rules(), reply);
}

}  // namespace warren

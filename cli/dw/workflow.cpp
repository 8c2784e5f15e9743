#include "workflow.h"

#include <absl/container/btree_set.h>
#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <spdlog/spdlog.h>

#include "cli/control/node_client.h"
#include "cli/launcher.h"
#include "transfers.h"
#include "warren/job_key.h"
#include "warren/mounts.h"
#include "warren/text.h"

namespace warren {
namespace {

// In the host's directory. The order in which they are made tells how far the set-up got.
constexpr const char* kDirectives = "directives";
constexpr const char* kLeads = "leads";
constexpr const char* kEnvironment = "environment";

std::string state_name(const std::string& job) { return job + std::string(MeetingPlace::kSuffix); }
std::string mounts_name(const std::string& job) { return state_name(job) + "-mounts"; }

Words lines_of(const Path& file) {
  return absl::StrSplit(read_file(file), '\n', absl::SkipEmpty());
}

Path endpoint_file(const MeetingPlace& meeting, const ScratchRequest& request) {
  return meeting.path() / ("endpoint-" + request.name);
}

void warn_if_short_of_room(const ScratchRequest& request, const Path& backing, size_t copies) {
  std::error_code unknown;
  const Size free{std::filesystem::space(backing, unknown).available};
  if (unknown || request.capacity <= free / copies) return;
  spdlog::warn("the scratch {} may fill up early: {} has only {} free", request.name,
               request.is_shared() ? "global" : "the stage", format_size(free));
}

}  // namespace

Path WorkflowPlace::directory() const { return job_directory_in(stage, state_name(job)) / host; }

Workflow::Workflow(WorkflowPlace place)
    : place_(std::move(place)),
      global_(uncovered(place_.global)),
      state_(place_.stage, state_name(place_.job), place_.host, "--stage"),
      meeting_(global_, place_.job) {}

Workflow::~Workflow() {
  if (const auto stopped = attempt([this] { stop(); }); !stopped)
    spdlog::error("{}", stopped.error().message);
}

bool Workflow::has(const char* file) const { return exists(state_.path() / file); }

bool Workflow::runs_coordinator(const ScratchRequest& request) const {
  return !request.is_shared() || has(kLeads);
}

Scratch::Places Workflow::places_of(const ScratchRequest& request) const {
  const Path home =
      request.is_shared() ? uncovered(place_.global) / meeting_.on_global() : state_.path();
  return {home / "data" / request.name, state_.path() / "stage",
          mounts_ ? mounts_->path() : Path()};
}

void Workflow::set_up(const Directives& directives, const Options& options) {
  if (has(kDirectives)) {
    fail(EEXIST, fmt::format("{} holds the scratch of an earlier job of this name; run `warren dw "
                             "teardown` for it, or use another --job",
                             quote(state_.path().native())));
  }
  const auto started = attempt([&] { start(directives, options); });
  if (started) return;
  std::ignore = attempt([this] { stop(); });
  std::ignore = attempt([this] { remove(); });
  started.or_throw();
}

void Workflow::start(const Directives& directives, const Options& options) {
  std::string text;
  for (const DirectiveLine& line : directives.lines) text += line.text + "\n";
  replace_file(state_.path() / kDirectives, text);
  make_private_directory(state_.path() / "stage");
  remove_abandoned_directories(host_base(), mounts_name(place_.job));
  // The same path on every host, since a job script passes its own $DW_JOB_name to all its tasks.
  mounts_.emplace(host_base(), mounts_name(place_.job),
                  place_.host == host_label() ? ".host" : place_.host, "TMPDIR");
  const JobKey key = JobKey::generate();
  key.save(mounts_->path() / "key");
  const auto& requests = directives.scratches;
  if (std::any_of(requests.begin(), requests.end(), std::mem_fn(&ScratchRequest::is_shared)) &&
      meeting_.claim()) {
    replace_file(state_.path() / kLeads, {});
    key.save(meeting_.path() / "key");
  }
  Words nodes;
  for (unsigned i = 0; i < options.local_nodes; ++i)
    nodes.push_back(fmt::format("{}-{}", place_.host, i));

  for (const ScratchRequest& request : requests) {
    if (runs_coordinator(request)) start_own(request, options, nodes);
  }
  for (const Transfer& transfer : directives.transfers) {
    for (const Scratch& scratch : scratches_) {
      if (transfer.outward || scratch.request().name != transfer.scratch) continue;
      for (const Path& mount : scratch.mounts()) carry_out(transfer, mount, {}, options.keep_going);
    }
  }
  if (has(kLeads)) meeting_.open();
  for (const ScratchRequest& request : requests) {
    if (runs_coordinator(request)) continue;
    meeting_.await_opening(options.keep_going);
    const Path leaders_key = mounts_->path() / ("key-" + request.name);
    JobKey::load(meeting_.path() / "key").save(leaders_key);
    scratches_.emplace_back(request, places_of(request))
        .start_nodes(read_file(endpoint_file(meeting_, request)), leaders_key, nodes);
  }
  save_environment(directives, nodes.size());
}

void Workflow::start_own(const ScratchRequest& request, const Options& options,
                         const Words& nodes) {
  const bool shared = request.is_shared();
  const Scratch::Places places = places_of(request);
  make_private_directory(places.backing.parent_path());
  // The umask decides, as for a node's own directory: a copy out may give this mode to its target.
  check(::mkdir(places.backing.c_str(), ACCESSPERMS), "cannot create the scratch " + request.name);
  warn_if_short_of_room(request, places.backing, shared ? 1 : nodes.size());
  Scratch& scratch = scratches_.emplace_back(request, places);
  const Path key = mounts_->path() / "key";
  const std::string endpoint = scratch.start_coordinator(
      shared ? options.listen.substr(0, options.listen.rfind(':')) + ":*" : listen_endpoint(true),
      key);
  if (shared) replace_file(endpoint_file(meeting_, request), endpoint);
  scratch.start_nodes(endpoint, key, nodes);
}

void Workflow::save_environment(const Directives& directives, size_t nodes) const {
  if (mounts_->path().native().find_first_of("\n:,") != std::string::npos)
    fail(EINVAL, "TMPDIR has a colon, a comma or a line break in it; choose another");
  std::string text;
  Words all;
  absl::btree_set<std::string> types;
  for (const ScratchRequest& request : directives.scratches) {
    const auto is_it = [&](const Scratch& one) { return one.request().name == request.name; };
    const auto& own = std::find_if(scratches_.begin(), scratches_.end(), is_it)->mounts();
    Words mounts(own.begin(), own.end());
    mounts.resize(nodes, own.front());
    text += fmt::format("DW_JOB_{0}={1}\nWARREN_MOUNTS_{0}={2}\n", as_variable(request.name),
                        mounts[0], fmt::join(mounts, ":"));
    if (types.insert(request.type).second)
      text += fmt::format("DW_JOB_{}={}\n", absl::AsciiStrToUpper(request.type), mounts[0]);
    all.push_back(fmt::format("{}:{}", request.name, mounts[0]));
  }
  replace_file(state_.path() / kEnvironment,
               text + fmt::format("DW_JOBS={}\n", fmt::join(all, ",")));
}

std::vector<Variable> Workflow::environment(const WorkflowPlace& place) {
  std::vector<Variable> variables;
  if (!exists(place.directory() / kEnvironment)) return variables;
  for (const std::string& line : lines_of(place.directory() / kEnvironment)) {
    const size_t equals = line.find('=');
    variables.push_back({line.substr(0, equals), line.substr(equals + 1)});
  }
  return variables;
}

void Workflow::supervise() {
  for (Scratch& scratch : scratches_) scratch.supervise();
}

// All nodes go first, because another host's coordinator may be waiting for them.
void Workflow::stop() {
  if (!mounts_) return;
  if (has(kLeads)) meeting_.close();
  Result<void> outcome;
  const auto try_to = [&](const Task& step) {
    if (auto result = attempt(step); outcome) outcome = std::move(result);
  };
  for (Scratch& scratch : scratches_) try_to([&] { scratch.stop_nodes(); });
  for (Scratch& scratch : scratches_) try_to([&] { scratch.stop_coordinator(); });
  scratches_.clear();
  mounts_.reset();
  remove_abandoned_directories(host_base(), mounts_name(place_.job));
  outcome.or_throw();
}

// One that fails does not keep the others from being tried.
void Workflow::copy_out(const Task& keep_going) {
  DirectiveLines lines;
  for (const std::string& text : lines_of(state_.path() / kDirectives))
    lines.push_back({"#DW " + quote(text), text});
  const Directives directives = Directives::parse(lines);
  std::set<std::string> failed;
  const auto try_to = [&](const std::string& scratch, const Task& step) {
    const auto result = attempt(step);
    if (result) return;
    spdlog::error("{}", result.error().message);
    failed.insert(scratch);
  };
  std::map<std::string, const ScratchRequest*> drained_here;
  for (const ScratchRequest& request : directives.scratches) {
    try_to(request.name, [&] {
      Scratch::finish_drain(request.name, places_of(request), runs_coordinator(request));
      if (runs_coordinator(request)) drained_here[request.name] = &request;
    });
  }
  for (const Transfer& transfer : directives.transfers) {
    if (!transfer.outward || !drained_here.contains(transfer.scratch)) continue;
    const ScratchRequest& request = *drained_here.at(transfer.scratch);
    const Path backing = places_of(request).backing;
    for (const std::string& node : request.is_shared() ? Words{""} : node_directories(backing))
      try_to(request.name, [&] { carry_out(transfer, backing / node, node, keep_going); });
  }
  Words kept;
  for (const ScratchRequest& request : directives.scratches) {
    if (!failed.contains(request.name)) continue;
    const Path shared = place_.global / meeting_.on_global() / "data" / request.name;
    kept.push_back(quote((request.is_shared() ? shared : places_of(request).backing).native()));
  }
  if (kept.empty()) return;
  fail(EIO,
       fmt::format("not everything was copied out, and the data is kept in {}. Once that is put "
                   "right, run on this host: warren dw teardown --global {} --job {} --stage {} "
                   "--node {}",
                   fmt::join(kept, " and "), shell_word(place_.global.native()), place_.job,
                   shell_word(place_.stage.native()), place_.host));
}

void Workflow::tear_down(bool discard, const Task& keep_going) {
  // What did not drain is tried again below.
  if (const auto stopped = attempt([this] { stop(); }); !stopped)
    spdlog::warn("{}", stopped.error().message);
  Scratch::await_end_of_all(state_.path() / "stage");
  if (has(kEnvironment) && !discard) copy_out(keep_going);
  remove();
}

void Workflow::remove() {
  std::error_code none;
  remove_abandoned_directories(host_base(), mounts_name(place_.job));
  // First, so that no later attempt copies out what is half removed.
  std::filesystem::remove(state_.path() / kEnvironment, none);
  if (has(kLeads)) meeting_.remove();
  remove_tree(state_.path() / "data");
  state_.remove();
}

}  // namespace warren

#include <absl/strings/ascii.h>
#include <spdlog/spdlog.h>

#include "cli/process/account.h"
#include "commands.h"
#include "warren/control.h"
#include "warren/private_directory.h"
#include "warren/text.h"

namespace warren {
namespace {

using Output = NodemapArguments::Output;

// The coordinator is the job's user's, and root may be reading.
std::string quoted_if_odd(const std::string& text) {
  const auto is_plain = [](unsigned char c) { return absl::ascii_isgraph(c); };
  return std::all_of(text.begin(), text.end(), is_plain) ? text : quote(text);
}

template <class Texts>
std::string listed(const Texts& texts) {
  std::string list;
  for (const std::string& text : texts) list += (list.empty() ? "" : ",") + quoted_if_odd(text);
  return list;
}

pb::NodemapReply ask_coordinator(const NodemapArguments& arguments,
                                 const pb::NodemapCommand& command) {
  check_label("job id", arguments.job);
  std::string user = user_name();
  Path state = default_stage();
  if (!arguments.user.empty()) {
    const Account account = Account::find(arguments.user);
    user = account.name;
    state.replace_filename(fmt::format("warren-{}", account.uid));
  }
  const Path socket =
      nodemap_socket(arguments.state.empty() ? state : arguments.state, user, arguments.job);
  pb::ControlRequest request;
  *request.mutable_nodemap() = command;
  constexpr size_t kLargestCommand = 4000;  // Within what a control socket takes.
  if (request.ByteSizeLong() > kLargestCommand) fail(EINVAL, "the arguments are too long");
  const auto call = attempt([&] { return ControlCall(socket, request); });
  if (!call) {
    const int errnum = call.error().errnum;
    fail(errnum,
         system_error(errnum, "cannot reach the coordinator at " + quote(socket.native())).message +
             "; run this on its host, as root or its user, and check --job, --state and "
             "--user");
  }
  if (!call->wait_for(10s)) fail(ETIMEDOUT, "the coordinator does not answer; is it stopped?");
  auto reply = attempt([&] { return call->reply(); });
  if (reply) return reply->nodemap();
  std::string message = reply.error().message;
  std::erase_if(message, [](unsigned char c) { return absl::ascii_iscntrl(c); });
  fail(reply.error().errnum, message);
}

pb::NodemapReply ask(const NodemapArguments& arguments) {
  pb::NodemapCommand command = arguments.command;
  if (const size_t equals = command.key().find('=');
      command.verb() == pb::NodemapCommand::MODIFY && command.value().empty()) {
    if (equals == std::string::npos) fail(EINVAL, "give a value, as in readonly_mount=1");
    command.set_value(command.key().substr(equals + 1));
    command.mutable_key()->resize(equals);
  }
  if (!arguments.job.empty()) return ask_coordinator(arguments, command);
  if (Nodemaps::changes(command))
    fail(EINVAL, "dynamic nodemaps live in a coordinator; give --job");
  if (arguments.file.empty()) fail(EINVAL, "say whose nodemaps: give --job ID or --nodemaps FILE");
  CoordinatorOptions options;
  load_nodemaps(arguments.file, options);
  return options.nodemaps.execute(command);
}

std::vector<Property> describe(const pb::Rules& rules) {
  std::vector<Property> all = properties_of(rules);
  for (Property& property : all) property.value = quoted_if_odd(property.value);
  all.push_back({"uid_map", listed(mappings_of(rules, IdKind::user))});
  all.push_back({"gid_map", listed(mappings_of(rules, IdKind::group))});
  return all;
}

void print_properties(const pb::NodemapReply& reply) {
  for (const pb::NodemapInfo& info : reply.nodemaps()) {
    fmt::print("{}name={}\ndynamic={:d}\nranges={}\n", &info == &reply.nodemaps(0) ? "" : "\n",
               quoted_if_odd(info.name()), info.dynamic(), listed(info.ranges()));
    for (const auto& [name, value] : describe(info.rules())) fmt::print("{}={}\n", name, value);
    fmt::print("nodes={}\n", listed(info.nodes()));
  }
}

// A dynamic nodemap shows how it differs from its parent, and a persistent one from the defaults.
void print_tree(const pb::NodemapReply& reply) {
  std::vector<const pb::NodemapInfo*> ancestors;
  for (const pb::NodemapInfo& info : reply.nodemaps()) {
    ancestors.resize(std::min<size_t>(ancestors.size(), info.depth()));
    std::string line = std::string(2 * ancestors.size(), ' ') + quoted_if_odd(info.name());
    if (info.dynamic()) line += " (dynamic)";
    if (!info.ranges().empty()) line += " " + listed(info.ranges());
    const auto own = describe(info.rules());
    const auto base = describe(info.dynamic() && !ancestors.empty() ? ancestors.back()->rules()
                                                                    : default_rules());
    for (size_t i = 0; i < own.size(); ++i) {
      if (own[i].value != base[i].value) line += fmt::format(" {}={}", own[i].name, own[i].value);
    }
    if (!info.nodes().empty()) line += " nodes=" + listed(info.nodes());
    fmt::print("{}\n", line);
    ancestors.push_back(&info);
  }
}

void print_id(const pb::NodemapInfo& info, IdKind kind, uint32_t id) {
  if (kind == IdKind::user && info.rules().deny_unknown() && !known_id(info.rules(), kind, id))
    spdlog::warn("the nodemap {} denies this user, who is unknown", quoted_if_odd(info.name()));
  fmt::print("{}\n", id_on_global(info.rules(), kind, id));
}

}  // namespace

int nodemap_command(const NodemapArguments& arguments) {
  const pb::NodemapReply reply = ask(arguments);
  if (!reply.unaffected_nodes().empty()) {
    spdlog::warn("mounted nodes keep what they have until they are unmounted: {}",
                 listed(reply.unaffected_nodes()));
  }
  if (arguments.output == Output::tree) print_tree(reply);
  if (arguments.output == Output::properties) print_properties(reply);
  for (const pb::NodemapInfo& info : reply.nodemaps()) {
    if (arguments.output == Output::name) fmt::print("{}\n", quoted_if_odd(info.name()));
    if (arguments.output == Output::id)
      print_id(info, parse_id_kind(arguments.id_type), arguments.id);
  }
  return EXIT_SUCCESS;
}

}  // namespace warren

#include "stage_identity.h"

#include <fmt/format.h>

#include <sstream>

#include "warren/text.h"

namespace warren {
namespace {

constexpr const char* kFileName = "identity";
constexpr const char* kFormat = "warren-stage-1";

}  // namespace

bool has_stage_identity(const Path& stage) {
  std::error_code unreachable;
  return std::filesystem::exists(stage / kFileName, unreachable);
}

pb::Profile read_stage_identity(const Path& stage) {
  std::istringstream text(read_file(stage / kFileName));
  std::string format;
  uint64_t id = 0;
  uint64_t incarnation = 0;
  if (!(text >> format >> id >> incarnation) || format != kFormat) {
    fail(EBADMSG, fmt::format("{} is damaged, or a later version of warren wrote it; use that "
                              "version, or move the stage away to give up its data",
                              quote((stage / kFileName).native())));
  }
  pb::Profile profile;
  profile.set_stage(id);
  profile.set_incarnation(incarnation);
  std::getline(text >> std::ws, *profile.mutable_host());
  return profile;
}

void write_stage_identity(const Path& stage, const pb::Profile& profile) {
  replace_file(stage / kFileName, fmt::format("{} {} {} {}\n", kFormat, profile.stage(),
                                              profile.incarnation(), profile.host()));
}

pb::Profile next_stage_identity(const Path& stage) {
  pb::Profile profile;
  profile.set_stage(random_number());
  if (has_stage_identity(stage)) profile = read_stage_identity(stage);
  profile.set_incarnation(profile.incarnation() + 1);
  profile.set_host(host_name());
  write_stage_identity(stage, profile);
  return profile;
}

std::string host_sharing(const Path& stage) {
  for (const auto& sibling : std::filesystem::directory_iterator(stage.parent_path())) {
    const auto identity = attempt([&] { return read_stage_identity(sibling.path()); });
    if (identity && identity->host() != host_name()) return identity->host();
  }
  return {};
}

}  // namespace warren

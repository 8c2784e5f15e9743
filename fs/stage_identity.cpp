#include "stage_identity.h"

#include <fmt/format.h>

#include <sstream>

#include "warren/text.h"

namespace warren {
namespace {

constexpr const char* kFileName = "identity";
constexpr const char* kFormat = "warren-stage-1";

}  // namespace

bool has_stage_identity(const Path& stage) { return std::filesystem::exists(stage / kFileName); }

pb::Profile next_stage_identity(const Path& stage) {
  uint64_t id = random_number();
  uint64_t incarnation = 0;
  if (has_stage_identity(stage)) {
    std::istringstream text(read_file(stage / kFileName));
    std::string format;
    if (!(text >> format >> id >> incarnation) || format != kFormat) {
      fail(EBADMSG, fmt::format("{} is damaged, or a later version of warren wrote it; use that "
                                "version, or move the stage away to give up its data",
                                quote((stage / kFileName).native())));
    }
  }
  replace_file(stage / kFileName, fmt::format("{} {} {}\n", kFormat, id, ++incarnation));
  pb::Profile profile;
  profile.set_stage(id);
  profile.set_incarnation(incarnation);
  return profile;
}

}  // namespace warren

#include "names.h"

#include <fmt/format.h>

#include <charconv>

#include "warren/checksum.h"
#include "warren/posix.h"

namespace warren::copying {
namespace {
constexpr std::string_view kPrefix = ".warren-";
constexpr size_t kDigits = 16;
}  // namespace

uint64_t draft_tag(std::string_view name) { return checksum(name); }

std::string draft_name(std::string_view name) {
  return fmt::format("{}{:016x}{:016x}", kPrefix, draft_tag(name), random_number());
}

std::optional<uint64_t> tag_of_draft(std::string_view name) {
  if (name.size() != kPrefix.size() + 2 * kDigits || !name.starts_with(kPrefix) ||
      name.find_first_not_of("0123456789abcdef", kPrefix.size()) != std::string_view::npos) {
    return std::nullopt;
  }
  uint64_t tag = 0;
  std::from_chars(&name[kPrefix.size()], &name[kPrefix.size() + kDigits], tag, 16);
  return tag;
}

std::string_view last_name(std::string_view path) { return path.substr(path.rfind('/') + 1); }

}  // namespace warren::copying

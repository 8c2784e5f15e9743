#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace warren::copying {

// Names are kept in one string with a NUL after each, so a million cost little more than their
// letters, and each is a C string in place.
inline void add_name(std::string& names, std::string_view name) {
  names.append(name).push_back('\0');
}

template <class Visit>
void for_each_name(const std::string& names, const Visit& visit) {
  for (size_t at = 0, end = 0; (end = names.find('\0', at)) != std::string::npos; at = end + 1) {
    visit(std::string_view(names).substr(at, end - at));
  }
}

// A hidden name for a file that is to be called `name`. Nobody can guess it, and it tells a later
// run whose draft it was, so that other copies into the same directory keep theirs.
std::string draft_name(std::string_view name);
uint64_t draft_tag(std::string_view name);
// The tag in a draft's name. Nothing for any other name.
std::optional<uint64_t> tag_of_draft(std::string_view name);

std::string_view last_name(std::string_view path);

}  // namespace warren::copying

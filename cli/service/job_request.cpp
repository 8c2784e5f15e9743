#include "job_request.h"

#include <absl/strings/str_split.h>
#include <fmt/format.h>

#include "warren/text.h"

namespace warren {
namespace {

constexpr std::string_view kWord = "warren";
constexpr std::string_view kOptionPrefix = "warren-";
constexpr size_t kLongest = 4096;

using Assignment = std::pair<std::string, std::string>;

std::vector<Assignment> assignments_in(std::string_view text) {
  std::vector<Assignment> found;
  const std::string whole(text);
  for (const auto word : absl::StrSplit(whole, absl::ByAnyChar(" \t\r\n"), absl::SkipEmpty()))
    found.push_back(Assignment(absl::StrSplit(word, absl::MaxSplits('=', 1))));
  return found;
}

Path root_of(const Path& global, const std::vector<Path>& roots) {
  std::vector<std::string> names;
  for (const Path& root : roots) {
    const Path inside = global.lexically_relative(root.lexically_normal());
    if (!inside.empty() && *inside.begin() != "..") return root;
    names.push_back(quote(root.native()));
  }
  if (roots.empty()) return {};
  fail(EACCES, fmt::format("this site does not offer warren on {}; ask for warren=DIRECTORY, with "
                           "one in {}",
                           quote(global.native()), fmt::join(names, " or ")));
}

}  // namespace

bool JobRequest::asks(std::string_view text) {
  const std::vector<Assignment> words = assignments_in(text);
  return std::any_of(words.begin(), words.end(),
                     [](const Assignment& word) { return word.first == kWord; });
}

JobRequest JobRequest::parse(std::string_view text, const Path& directory, const Policy& policy) {
  if (text.size() > kLongest)
    fail(E2BIG, fmt::format("the request is longer than {} bytes; shorten it", kLongest));
  JobRequest request;
  for (const auto& [key, value] : assignments_in(text)) {
    if (key == kWord) {
      if (!request.global.empty())
        fail(EINVAL, "the request says warren twice; a job has one mount");
      request.global = (directory / value).lexically_normal();
    } else if (key.starts_with(kOptionPrefix)) {
      const std::string option = key.substr(kOptionPrefix.size());
      if (std::count(policy.options.begin(), policy.options.end(), option) == 0) {
        fail(EINVAL, fmt::format("a job cannot set {} here; it can set [{}]", quote(option),
                                 fmt::join(policy.options, ", ")));
      }
      if (value.empty() || !request.options.emplace(option, value).second)
        fail(EINVAL, fmt::format("give {0} one value, as in {0}=VALUE", key));
    }
  }
  if (!request.global.is_absolute())
    fail(EINVAL, "ask for warren=DIRECTORY, with an absolute path");
  if (!request.global.has_filename()) request.global = request.global.parent_path();
  request.root = root_of(request.global, policy.roots);
  return request;
}

}  // namespace warren

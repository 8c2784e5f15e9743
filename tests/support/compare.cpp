#include "support/compare.h"

#include <fmt/core.h>

#include <algorithm>
#include <functional>

namespace warren::testing {

using ::testing::AssertionFailure;
using ::testing::AssertionSuccess;

Verdict same_bytes(std::string_view actual, std::string_view expected) {
  if (actual == expected) return AssertionSuccess();
  constexpr size_t kExcerpt = 16;
  const size_t at = std::ranges::mismatch(actual, expected).in1 - actual.begin();
  return AssertionFailure() << actual.size() << " bytes, expected " << expected.size()
                            << "; from offset " << at << " they are "
                            << ::testing::PrintToString(actual.substr(at, kExcerpt))
                            << ", expected "
                            << ::testing::PrintToString(expected.substr(at, kExcerpt));
}

Verdict holds(const Path& file, std::string_view expected) {
  const auto actual = read_if_present(file);
  if (!actual) return AssertionFailure() << file << " is missing";
  return same_bytes(*actual, expected) << " in " << file;
}

Verdict contains(std::string_view text, std::string_view part) {
  const bool found = text.find(part) != std::string_view::npos;
  return Verdict(found) << '"' << part << (found ? "\" is in:\n" : "\" is not in:\n") << text;
}

std::string digest(std::string_view bytes) {
  return fmt::format("{}#{:x}", bytes.size(), std::hash<std::string_view>{}(bytes));
}

std::string describe(const struct stat& status, Times times) {
  std::string text =
      fmt::format("mode={:o} owner={}:{}", status.st_mode, status.st_uid, status.st_gid);
  if (!S_ISDIR(status.st_mode)) {
    text += fmt::format(" size={} links={}", status.st_size, status.st_nlink);
  }
  if (times == Times::kExact || status.st_mtim.tv_sec <= kLongAgo.tv_sec) {
    text += fmt::format(" mtime={}.{:09}", status.st_mtim.tv_sec, status.st_mtim.tv_nsec);
  }
  return text;
}

std::string describe(const Path& path, Times times) {
  const struct stat status = status_of(path);
  std::string text = describe(status, times);
  if (S_ISREG(status.st_mode)) text += " data=" + digest(read_file(path));
  if (S_ISLNK(status.st_mode)) text += " target=" + fs::read_symlink(path).string();
  for (const auto& [name, value] : xattrs_of(path)) text += " " + name + "=" + digest(value);
  return text;
}

Tree snapshot(const Path& root, Times times) {
  Tree tree;
  for (std::vector<Path> pending = {""}; !pending.empty();) {
    const Path directory = pending.back();
    pending.pop_back();
    for (const auto& name : list_user_files(root / directory)) {
      const Path path = directory / name;
      if (!tree.emplace(path, describe(root / path, times)).second) {
        throw std::runtime_error((root / path).string() + " is listed twice");
      }
      if (S_ISDIR(status_of(root / path).st_mode)) pending.push_back(path);
    }
  }
  return tree;
}

Verdict same_tree(const Tree& actual, const Tree& expected) {
  constexpr int kMostShown = 10;
  const auto entry = [](const Tree& tree, const std::string& path) {
    return tree.contains(path) ? tree.at(path) : "absent";
  };
  Tree all = actual;
  all.insert(expected.begin(), expected.end());
  int differences = 0;
  std::string report;
  for (const auto& [path, unused] : all) {
    if (entry(actual, path) == entry(expected, path) || ++differences > kMostShown) continue;
    report += fmt::format("\n{}\n    actual: {}\n  expected: {}", path, entry(actual, path),
                          entry(expected, path));
  }
  return Verdict(differences == 0) << differences << " paths differ" << report;
}

Names list_user_files(const Path& directory) {
  Names names = list(directory);
  std::erase(names, kJobDirectory);
  return names;
}

}  // namespace warren::testing

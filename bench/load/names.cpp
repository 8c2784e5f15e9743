// The actions on names and attributes.

#include <err.h>
#include <sys/stat.h>

#include <cstdlib>

#include "load.h"

namespace bench {
namespace {

void check_size(const Load& load, const std::filesystem::path& path) {
  struct stat status {};
  if (lstat(path.c_str(), &status) != 0) err(kError, "stat %s", path.c_str());
  if (static_cast<size_t>(status.st_size) != load.file_bytes()) {
    errx(kWrongResult, "the size of %s is %jd, not %zu", path.c_str(),
         static_cast<intmax_t>(status.st_size), load.file_bytes());
  }
}

// Calls `visit` on each entry, and fails unless the entries are exactly the load's files.
template <typename Visit>
void list(const Load& load, const std::filesystem::path& directory, Visit visit) {
  std::vector<bool> seen(load.total_files());
  size_t count = 0;
  for (const auto& entry : std::filesystem::directory_iterator(directory)) {
    const std::string name = entry.path().filename();
    const size_t number = std::strtoull(name.c_str(), nullptr, 10);
    if (number >= seen.size() || seen[number] || name != file_name(number)) {
      errx(kWrongResult, "%s is a surplus or repeated entry", entry.path().c_str());
    }
    seen[number] = true;
    ++count;
    visit(entry.path());
  }
  if (count != seen.size()) {
    errx(kWrongResult, "%s lists %zu entries, not %zu", directory.c_str(), count, seen.size());
  }
}

}  // namespace

Timed stat_files(const Load& load, size_t worker) {
  return [&load, worker] {
    for (size_t number = 0; number < load.total_files(); ++number) {
      check_size(load, load.directories[worker] / file_name(number));
    }
  };
}

Timed list_files(const Load& load, size_t worker) {
  return [&load, worker] { list(load, load.directories[worker], [](const auto&) {}); };
}

Timed list_and_stat_files(const Load& load, size_t worker) {
  return [&load, worker] {
    list(load, load.directories[worker], [&](const auto& path) { check_size(load, path); });
  };
}

}  // namespace bench

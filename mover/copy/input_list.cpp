#include "input_list.h"

#include <absl/container/flat_hash_set.h>
#include <absl/strings/str_split.h>
#include <endian.h>

#include <fstream>

#include "names.h"
#include "warren/global_dir.h"
#include "warren/text.h"

namespace warren::copying {
namespace {

// Version 4 of the format is big-endian 64-bit numbers and padded strings: the version, a count
// and a width each for users, groups and files, and then those three tables.
constexpr uint64_t kVersion = 4;
constexpr uint64_t kNumbersPerFile = 10;
constexpr uint64_t kWidestName = 1U << 20U;

void read_list(const Path& list, const std::function<void(std::string_view)>& visit) {
  std::ifstream in(list, std::ios::binary);
  if (!in) throw Failure(system_error(errno, "cannot open " + quote(list.native())));
  const auto expect = [&](bool condition) {
    if (condition && in) return;
    fail(EINVAL, quote(list.native()) +
                     " is not a whole binary list of mpiFileUtils; make one with "
                     "`dwalk --output` or `dfind --output`, without --text or --lite");
  };
  const auto number = [&] {
    uint64_t value = 0;
    in.read(reinterpret_cast<char*>(&value), sizeof value);
    return be64toh(value);
  };
  struct Table {
    uint64_t rows;
    uint64_t width;
  };
  expect(number() == kVersion);
  const Table users{number(), number()};
  const Table groups{number(), number()};
  const Table files{number(), number()};
  const auto read_table = [&](Table table, uint64_t numbers, const auto& on_name) {
    expect(table.width <= kWidestName);
    std::string row(table.width + numbers * sizeof(uint64_t), '\0');
    for (uint64_t i = 0; i < table.rows; ++i) {
      expect(in.read(row.data(), static_cast<std::streamsize>(row.size())).good());
      on_name(std::string_view(row).substr(0, std::min(table.width, row.find('\0'))));
    }
  };
  for (const Table table : {users, groups}) read_table(table, 1, [](std::string_view) {});
  read_table(files, kNumbersPerFile, visit);
}

}  // namespace

void choose_listed(std::vector<Root>& roots, const Path& list) {
  size_t matches = 0;
  for (Root& root : roots) {
    const std::string base = (std::filesystem::absolute(root.source) / "").lexically_normal();
    const auto named = std::exchange(root.chosen, {{"", ""}});
    absl::flat_hash_set<std::string> allowed;
    if (!named.empty()) {
      for_each_name(named.at(""), [&](std::string_view name) { allowed.emplace(name); });
    }
    read_list(list, [&](std::string_view listed) {
      const std::string path = Path(listed).lexically_normal();
      if (!path.starts_with(base)) return;
      const std::vector<std::string> steps =
          absl::StrSplit(path.substr(base.size()), '/', absl::SkipEmpty());
      if (steps.empty() || (!named.empty() && !allowed.contains(steps[0]))) return;
      ++matches;
      std::string directory;
      for (const std::string& step : steps) {
        std::string below = join_path(directory, step);
        // A directory that is listed without its entries is copied without them.
        if (root.chosen.try_emplace(below).second) add_name(root.chosen[directory], step);
        directory = std::move(below);
      }
    });
  }
  if (matches == 0) {
    fail(EINVAL, quote(list.native()) + " names nothing under the sources; spell them as it does");
  }
}

}  // namespace warren::copying

// The [nodemap.NAME] tables of the configuration.
#include <absl/strings/match.h>
#include <absl/strings/str_replace.h>
#include <fmt/format.h>

#include "cli/config_file.h"
#include "commands.h"
#include "warren/text.h"

namespace warren {
namespace {

// As `warren nodemap` would be given it.
std::string as_word(const toml::node& value) {
  if (value.is_boolean()) return *value.value<bool>() ? "true" : "false";
  if (value.is_integer()) return std::to_string(*value.value<int64_t>());
  if (!value.is_string()) fail(EINVAL, "write a string, a whole number, true or false");
  // A template that was not filled in must not open all of global.
  if (value.value<std::string>()->empty()) fail(EINVAL, "it is empty; fill it in, or leave it out");
  return *value.value<std::string>();
}

class Reader {
 public:
  explicit Reader(const Path& path) : file_(path) {}

  Nodemaps read() const {
    const toml::table& tables = nodemap_tables();
    pb::Rules for_default = default_rules();
    if (const toml::table* table = tables[kDefaultNodemap].as_table())
      read_rules(*table, true, for_default);
    Nodemaps nodemaps(for_default);
    for (const auto& entry : tables) {
      const std::string name(entry.first.str());
      const toml::table* table = entry.second.as_table();
      if (table == nullptr)
        file_.refuse(entry.first.source(), quote(name) + " belongs in a table [nodemap.NAME]");
      if (name != kDefaultNodemap) {
        // As in Lustre, it starts with the properties of `default`, but not its fileset.
        pb::Rules rules = for_default;
        rules.clear_fileset();
        read_rules(*table, false, rules);
        at(entry.first.source(), [&] { nodemaps.add_persistent(name, rules); });
      }
      if (const toml::node* ranges = table->get("ranges"))
        for_each(*ranges, [&](const auto& range) { nodemaps.add_persistent_range(name, range); });
    }
    return nodemaps;
  }

 private:
  // The other tables are for other readers, but a misspelt one would confine nobody.
  const toml::table& nodemap_tables() const {
    for (const auto& [name, value] : file_.root()) {
      const bool misspelt =
          name != kNodemapTable && absl::StartsWithIgnoreCase(std::string(name.str()), "node");
      if (misspelt || !value.is_table())
        file_.refuse(name.source(), quote(name.str()) + " is not a table [nodemap.NAME]");
    }
    const toml::table* tables = file_.root()[kNodemapTable].as_table();
    if (tables == nullptr || tables->empty())
      fail(EINVAL, quote(file_.path().native()) + " has no table [nodemap.NAME]; check --nodemaps");
    return *tables;
  }

  void at(const toml::source_region& where, const Task& action) const {
    if (const auto done = attempt(action); !done) file_.refuse(where, done.error().message);
  }

  // One string stands for a list of one.
  void for_each(const toml::node& list, const std::function<void(const std::string&)>& take) const {
    if (!list.is_array()) return at(list.source(), [&] { take(as_word(list)); });
    for (const toml::node& item : *list.as_array()) at(item.source(), [&] { take(as_word(item)); });
  }

  void read_rules(const toml::table& table, bool is_default, pb::Rules& rules) const {
    for (const auto& entry : table) {
      const std::string key = absl::StrReplaceAll(std::string(entry.first.str()), {{"-", "_"}});
      if (entry.first == "ranges") continue;
      if (key != "uid_map" && key != "gid_map") {
        at(entry.first.source(), [&] { set_key(rules, key, entry.second); });
        continue;
      }
      if (is_default) file_.refuse(entry.first.source(), "the nodemap default takes no " + key);
      for_each(entry.second, [&](const std::string& mapping) {
        add_mapping(rules, key == "uid_map" ? IdKind::user : IdKind::group, mapping);
      });
    }
  }

  static void set_key(pb::Rules& rules, const std::string& key, const toml::node& value) {
    const std::vector<Property> known = properties_of(rules);
    const bool is_known = std::any_of(known.begin(), known.end(),
                                      [&](const Property& one) { return one.name == key; });
    const auto set = attempt([&] { set_property(rules, key, is_known ? as_word(value) : ""); });
    if (set) return;
    fail(EINVAL, is_known ? fmt::format("bad value for {}: {}", key, set.error().message)
                          : set.error().message + ", and the lists ranges, uid_map and gid_map");
  }

  ConfigFile file_;
};

}  // namespace

void load_nodemaps(const Path& path, CoordinatorOptions& options) {
  options.nodemaps = Reader(path).read();
  struct stat status {};
  check(::stat(path.c_str(), &status), "cannot read " + quote(path.native()));
  options.nodemap_owner = status.st_uid;
}

}  // namespace warren

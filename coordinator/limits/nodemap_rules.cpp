#include "warren/nodemap_rules.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <fmt/format.h>

#include <array>

#include "warren/global_dir.h"
#include "warren/text.h"

namespace warren {
namespace {

using Parts = std::vector<std::string>;

constexpr uint32_t kNobody = 65534;
constexpr uint32_t kNoId = UINT32_MAX;  // To chown, this is "unchanged".
constexpr int kMostMappings = 4096;
constexpr size_t kLongestFileset = 2048;
constexpr std::array kIdKinds{IdKind::user, IdKind::group};

struct Flag {
  std::string_view name;
  bool (pb::Rules::*get)() const;
  void (pb::Rules::*set)(bool);
  bool allows_when;
};
constexpr std::array kFlags{
    Flag{"admin", &pb::Rules::admin, &pb::Rules::set_admin, true},
    Flag{"trusted", &pb::Rules::trusted, &pb::Rules::set_trusted, true},
    Flag{"deny_unknown", &pb::Rules::deny_unknown, &pb::Rules::set_deny_unknown, false},
    Flag{"readonly_mount", &pb::Rules::read_only, &pb::Rules::set_read_only, false},
    Flag{"deny_mount", &pb::Rules::deny_mount, &pb::Rules::set_deny_mount, false}};

constexpr std::array<std::string_view, 7> kOnlyInLustre{
    "child_raise_privileges", "rbac",          "map_mode", "audit_mode",
    "forbid_encryption",      "squash_projid", "offset"};

std::string name_of(IdKind kind) { return kind == IdKind::user ? "uid" : "gid"; }

pb::IdMap& mutable_id_map(pb::Rules& rules, IdKind kind) {
  return *(kind == IdKind::user ? rules.mutable_uids() : rules.mutable_gids());
}

bool passes_unmapped(const pb::Rules& rules, uint32_t id) {
  return id == 0 ? rules.admin() : rules.trusted();
}

bool parse_flag(std::string_view property, std::string_view value) {
  const std::string word = absl::AsciiStrToLower(std::string(value));
  if (word != "0" && word != "1" && word != "false" && word != "true")
    fail(EINVAL, fmt::format("{} is 0 or 1, not {}", property, quote(value)));
  return word == "1" || word == "true";
}

std::string parse_fileset(std::string_view value) {
  const Parts names = absl::StrSplit(std::string(value), '/', absl::SkipEmpty());
  const auto is_odd = [](const std::string& name) {
    return name == "." || name == ".." || name.find('\0') != std::string::npos;
  };
  if (value.size() > kLongestFileset)
    fail(EINVAL, fmt::format("a fileset has at most {} bytes", kLongestFileset));
  if ((!value.empty() && !value.starts_with('/')) ||
      std::any_of(names.begin(), names.end(), is_odd) ||
      (!names.empty() && names[0] == kWarrenDir)) {
    fail(EINVAL, fmt::format("{} cannot be a fileset; write a directory's path from the top of "
                             "global, like /projects/a, without \".\", \"..\" or /{}",
                             quote(value), kWarrenDir));
  }
  return absl::StrJoin(names, "/");
}

std::optional<pb::IdRange> read_mapping(std::string_view text) {
  const Parts sides = absl::StrSplit(std::string(text), ':');
  if (sides.size() != 2) return std::nullopt;
  const Parts clients = absl::StrSplit(sides[0], absl::MaxSplits('-', 1));
  const Parts globals = absl::StrSplit(sides[1], absl::MaxSplits('-', 1));
  const auto first = parse_number(clients.front());
  const auto last = parse_number(clients.back());
  const auto fs = parse_number(globals.front());
  if (!first || !last || !fs || *first > *last || *last == kNoId) return std::nullopt;
  const uint64_t last_fs = uint64_t{*fs} + (*last - *first);
  if (last_fs >= kNoId || (globals.size() == 2 && parse_number(globals[1]) != last_fs))
    return std::nullopt;
  pb::IdRange range;
  range.set_client(*first);
  range.set_fs(*fs);
  range.set_count(*last - *first + 1);
  return range;
}

pb::IdRange parse_mapping(std::string_view text) {
  const auto range = read_mapping(text);
  if (!range) {
    fail(EINVAL,
         quote(text) + " is not a mapping of ids; write it like 500:1000 or 500-599:1000-1099");
  }
  return *range;
}

std::string describe(const pb::IdRange& range) {
  const uint32_t more = range.count() - 1;
  return more == 0 ? fmt::format("{}:{}", range.client(), range.fs())
                   : fmt::format("{}-{}:{}-{}", range.client(), range.client() + more, range.fs(),
                                 range.fs() + more);
}

// Unsigned, so an id below `first` is far outside too.
bool is_among(uint32_t id, uint32_t first, uint32_t count) { return id - first < count; }

bool includes(const pb::IdRange& whole, const pb::IdRange& part) {
  return is_among(part.client(), whole.client(), whole.count()) &&
         is_among(part.client() + part.count() - 1, whole.client(), whole.count()) &&
         part.fs() - whole.fs() == part.client() - whole.client();
}

bool collide(const pb::IdRange& a, const pb::IdRange& b) {
  return is_among(a.client(), b.client(), b.count()) ||
         is_among(b.client(), a.client(), a.count()) || is_among(a.fs(), b.fs(), b.count()) ||
         is_among(b.fs(), a.fs(), a.count());
}

std::optional<std::string> find_id_gain(const pb::Rules& child, const pb::Rules& parent,
                                        IdKind kind) {
  const auto& allowed = id_map(parent, kind).ranges();
  for (const pb::IdRange& range : id_map(child, kind).ranges()) {
    const auto has_it = [&](const pb::IdRange& whole) { return includes(whole, range); };
    if (std::none_of(allowed.begin(), allowed.end(), has_it))
      return fmt::format("the {} mapping {}", name_of(kind), describe(range));
  }
  // Another squash id is another identity, unless the parent has them all or nobody acts under it.
  const uint32_t squash = id_map(child, kind).squash();
  if (squash == id_map(parent, kind).squash() || parent.trusted() ||
      (kind == IdKind::user && child.deny_unknown())) {
    return std::nullopt;
  }
  return fmt::format("squash_{}={}", name_of(kind), squash);
}

}  // namespace

IdKind parse_id_kind(std::string_view text) {
  for (const IdKind kind : kIdKinds) {
    if (absl::AsciiStrToLower(std::string(text)) == name_of(kind)) return kind;
  }
  fail(EINVAL, quote(text) + " is not a type of id that warren maps; use uid or gid");
}

pb::Rules default_rules() {
  pb::Rules rules;
  for (const IdKind kind : kIdKinds) mutable_id_map(rules, kind).set_squash(kNobody);
  return rules;
}

pb::Rules open_rules() {
  pb::Rules rules = default_rules();
  rules.set_admin(true);
  rules.set_trusted(true);
  return rules;
}

const pb::IdMap& id_map(const pb::Rules& rules, IdKind kind) {
  return kind == IdKind::user ? rules.uids() : rules.gids();
}

std::optional<uint32_t> known_id(const pb::Rules& rules, IdKind kind, uint32_t client) {
  if (passes_unmapped(rules, client)) return client;
  for (const pb::IdRange& range : id_map(rules, kind).ranges()) {
    if (is_among(client, range.client(), range.count()))
      return range.fs() + (client - range.client());
  }
  return std::nullopt;
}

uint32_t id_on_global(const pb::Rules& rules, IdKind kind, uint32_t client) {
  return known_id(rules, kind, client).value_or(id_map(rules, kind).squash());
}

uint32_t id_on_node(const pb::Rules& rules, IdKind kind, uint32_t fs) {
  if (passes_unmapped(rules, fs)) return fs;
  for (const pb::IdRange& range : id_map(rules, kind).ranges()) {
    if (is_among(fs, range.fs(), range.count())) return range.client() + (fs - range.fs());
  }
  return id_map(rules, kind).squash();
}

void set_property(pb::Rules& rules, std::string_view property, std::string_view value) {
  if (property == "fileset") return rules.set_fileset(parse_fileset(value));
  for (const Flag& flag : kFlags) {
    if (property == flag.name) return (rules.*flag.set)(parse_flag(property, value));
  }
  for (const IdKind kind : kIdKinds) {
    if (property != "squash_" + name_of(kind)) continue;
    const uint32_t id = parse_number(value).value_or(0);
    if (id == 0 || id == kNoId)
      fail(EINVAL,
           fmt::format("{} is an id from 1 to {}, not {}", property, kNoId - 1, quote(value)));
    return mutable_id_map(rules, kind).set_squash(id);
  }
  Parts known;
  for (const Property& one : properties_of(rules)) known.push_back(one.name);
  const bool in_lustre = std::count(kOnlyInLustre.begin(), kOnlyInLustre.end(), property) > 0;
  fail(in_lustre ? EOPNOTSUPP : EINVAL,
       fmt::format("{} is {}; the properties are {}", quote(property),
                   in_lustre ? "Lustre's, and warren does not have it" : "not a nodemap's property",
                   absl::StrJoin(known, ", ")));
}

void add_mapping(pb::Rules& rules, IdKind kind, std::string_view mapping) {
  const pb::IdRange added = parse_mapping(mapping);
  if (added.fs() == 0) fail(EINVAL, "no id may be mapped to 0; set admin to let root be root");
  pb::IdMap& map = mutable_id_map(rules, kind);
  if (map.ranges_size() >= kMostMappings) {
    fail(ENOSPC, fmt::format("a nodemap has at most {} {} mappings; join them into ranges",
                             kMostMappings, name_of(kind)));
  }
  for (const pb::IdRange& range : map.ranges()) {
    if (collide(range, added)) {
      fail(EEXIST, fmt::format("the {} mapping {} overlaps {}; remove that first", name_of(kind),
                               describe(added), describe(range)));
    }
  }
  *map.add_ranges() = added;
}

void remove_mapping(pb::Rules& rules, IdKind kind, std::string_view mapping) {
  const pb::IdRange gone = parse_mapping(mapping);
  pb::IdMap& map = mutable_id_map(rules, kind);
  pb::IdMap kept;
  const auto keep = [&](uint32_t client, uint32_t fs, uint32_t count) {
    if (count == 0) return;
    pb::IdRange& range = *kept.add_ranges();
    range.set_client(client);
    range.set_fs(fs);
    range.set_count(count);
  };
  bool found = false;
  for (const pb::IdRange& range : map.ranges()) {
    const uint32_t end = range.client() + range.count();
    const uint32_t from = std::clamp(gone.client(), range.client(), end);
    const uint32_t to = std::clamp(gone.client() + gone.count(), range.client(), end);
    const bool matches = from < to && gone.fs() - gone.client() == range.fs() - range.client();
    found = found || matches;
    keep(range.client(), range.fs(), matches ? from - range.client() : range.count());
    if (matches) keep(to, range.fs() + (to - range.client()), end - to);
  }
  if (!found) fail(ENOENT, fmt::format("there is no {} mapping {}", name_of(kind), describe(gone)));
  map.mutable_ranges()->Swap(kept.mutable_ranges());
}

std::vector<Property> properties_of(const pb::Rules& rules) {
  std::vector<Property> properties{{"fileset", "/" + rules.fileset()}};
  for (const Flag& flag : kFlags)
    properties.push_back({std::string(flag.name), (rules.*flag.get)() ? "1" : "0"});
  for (const IdKind kind : kIdKinds)
    properties.push_back({"squash_" + name_of(kind), std::to_string(id_map(rules, kind).squash())});
  return properties;
}

std::vector<std::string> mappings_of(const pb::Rules& rules, IdKind kind) {
  Parts mappings;
  for (const pb::IdRange& range : id_map(rules, kind).ranges()) mappings.push_back(describe(range));
  return mappings;
}

std::optional<std::string> find_gain(const pb::Rules& child, const pb::Rules& parent) {
  if (!parent.fileset().empty() && !(child.fileset() + "/").starts_with(parent.fileset() + "/"))
    return "the fileset " + quote("/" + child.fileset());
  for (const Flag& flag : kFlags) {
    if ((child.*flag.get)() == flag.allows_when && (parent.*flag.get)() != flag.allows_when)
      return fmt::format("{}={:d}", flag.name, flag.allows_when);
  }
  const auto gain = find_id_gain(child, parent, IdKind::user);
  return gain ? gain : find_id_gain(child, parent, IdKind::group);
}

}  // namespace warren

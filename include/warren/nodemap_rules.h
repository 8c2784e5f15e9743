// A nodemap's properties: what they mean for ids, how they are changed, and which restrict which.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "limits.pb.h"

namespace warren {

enum class IdKind { user, group };

// Reads "uid" or "gid". Throws EINVAL.
IdKind parse_id_kind(std::string_view text);

// Lustre's defaults, which squash everybody.
pb::Rules default_rules();
// What a job without nodemaps has.
pb::Rules open_rules();

inline bool maps_ids(const pb::Rules& rules) { return !rules.admin() || !rules.trusted(); }
// For a node that is mounted already.
inline bool restricts_anything(const pb::Rules& rules) {
  return maps_ids(rules) || rules.read_only() || !rules.fileset().empty();
}

const pb::IdMap& id_map(const pb::Rules& rules, IdKind kind);
// What a node's id is on global. Nothing if it is unknown, and so to be squashed.
std::optional<uint32_t> known_id(const pb::Rules& rules, IdKind kind, uint32_t client);
uint32_t id_on_global(const pb::Rules& rules, IdKind kind, uint32_t client);
uint32_t id_on_node(const pb::Rules& rules, IdKind kind, uint32_t fs);

// These throw EINVAL for bad text, and EOPNOTSUPP for what only Lustre has.
void set_property(pb::Rules& rules, std::string_view property, std::string_view value);
// `mapping` is "CLIENT[-LAST]:FS[-LAST]". Neither side may overlap another mapping's: EEXIST.
void add_mapping(pb::Rules& rules, IdKind kind, std::string_view mapping);
// It may be a part of one that was added.
void remove_mapping(pb::Rules& rules, IdKind kind, std::string_view mapping);

struct Property {
  std::string name;
  std::string value;
};
// In the spelling that `set_property` takes.
std::vector<Property> properties_of(const pb::Rules& rules);
std::vector<std::string> mappings_of(const pb::Rules& rules, IdKind kind);

// What `child` allows and `parent` does not, in words. Nothing if it only restricts.
std::optional<std::string> find_gain(const pb::Rules& child, const pb::Rules& parent);

}  // namespace warren

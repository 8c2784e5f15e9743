#include "warren/nodemaps.h"

#include <absl/strings/ascii.h>
#include <fmt/format.h>

#include "warren/lookup.h"
#include "warren/result.h"
#include "warren/text.h"

namespace warren {
namespace {

using Command = pb::NodemapCommand;

void check_name(const std::string& name) {
  constexpr size_t kLongest = 16;  // As in Lustre.
  const auto allowed = [](unsigned char c) { return absl::ascii_isalnum(c) || c == '_'; };
  if (name.empty() || name.size() > kLongest || !std::all_of(name.begin(), name.end(), allowed)) {
    fail(EINVAL, fmt::format("{} cannot name a nodemap; use 1 to {} letters, digits and '_'",
                             quote(name), kLongest));
  }
}

const AddressRange* find_overlap(const Nodemap& nodemap, const AddressRange& range) {
  const auto found = std::find_if(nodemap.ranges.begin(), nodemap.ranges.end(),
                                  [&](const AddressRange& own) { return own.overlaps(range); });
  return found != nodemap.ranges.end() ? &*found : nullptr;
}

}  // namespace

Nodemaps::Nodemaps(pb::Rules for_default) {
  nodemaps_[kDefaultNodemap] = {.name = kDefaultNodemap, .rules = std::move(for_default)};
}

const Nodemap& Nodemaps::find(const std::string& name) const {
  const Nodemap* found = lookup(nodemaps_, name);
  if (found == nullptr)
    fail(ENOENT, fmt::format("there is no nodemap {}; see `warren nodemap tree`", quote(name)));
  return *found;
}

Nodemap& Nodemaps::changeable(const std::string& name) {
  if (!find(name).dynamic) {
    fail(name == kDefaultNodemap ? EINVAL : ENXIO,
         fmt::format("the nodemap {} is persistent, and changes only with the configuration file; "
                     "add a dynamic one below it",
                     name));
  }
  return nodemaps_.at(name);
}

std::vector<const Nodemap*> Nodemaps::children(const std::string& name) const {
  std::vector<const Nodemap*> found;
  for (const auto& [own_name, nodemap] : nodemaps_) {
    if (nodemap.parent == name) found.push_back(&nodemap);
  }
  return found;
}

const Nodemap& Nodemaps::classify(const IpAddress& address) const {
  const AddressRange single{address, address};
  for (const Nodemap* at = &find(kDefaultNodemap);;) {
    const auto inner = children(at->name);
    const auto next = std::find_if(inner.begin(), inner.end(), [&](const Nodemap* child) {
      return find_overlap(*child, single) != nullptr;
    });
    if (next == inner.end()) return *at;
    at = *next;
  }
}

void Nodemaps::add(Nodemap nodemap) {
  check_name(nodemap.name);
  if (nodemaps_.contains(nodemap.name))
    fail(EEXIST, fmt::format("there is a nodemap {} already; choose another name", nodemap.name));
  if (nodemaps_.size() >= kMostNodemaps)
    fail(ENOSPC, fmt::format("there may be at most {} nodemaps; delete some", kMostNodemaps));
  const std::string name = nodemap.name;
  nodemaps_[name] = std::move(nodemap);
}

void Nodemaps::add_persistent(const std::string& name, pb::Rules rules) {
  add({.name = name, .parent = kDefaultNodemap, .rules = std::move(rules)});
}

void Nodemaps::add_persistent_range(const std::string& name, std::string_view range) {
  if (name == kDefaultNodemap)
    fail(EINVAL, "the nodemap default takes no ranges: it has every address that no other has");
  add_range(nodemaps_.at(name), range);
}

void Nodemaps::add_dynamic(const std::string& name, const std::string& parent) {
  if (parent.empty()) fail(EINVAL, "a dynamic nodemap needs a --parent, which may be default");
  size_t depth = 1;
  for (const Nodemap* above = &find(parent); above->dynamic; above = &find(above->parent)) ++depth;
  if (depth > kDeepest) {
    fail(ELOOP, fmt::format("dynamic nodemaps nest at most {} deep; choose a parent further up",
                            kDeepest));
  }
  add({.name = name, .parent = parent, .dynamic = true, .rules = find(parent).rules});
}

void Nodemaps::remove(const std::string& name) {
  for (const Nodemap* child : children(name)) remove(std::string(child->name));
  nodemaps_.erase(name);
}

void Nodemaps::add_range(Nodemap& nodemap, std::string_view text) {
  AddressRange range = AddressRange::parse(text);
  if (nodemap.ranges.size() >= kMostRanges)
    fail(ENOSPC, fmt::format("a nodemap has at most {} ranges; join them", kMostRanges));
  if (nodemap.parent != kDefaultNodemap) {
    const AddressRange* outer = find_overlap(find(nodemap.parent), range);
    if (outer == nullptr || !outer->covers(range)) {
      fail(outer == nullptr ? EINVAL : EEXIST,
           fmt::format("{} does not lie within one range of the parent, {}; choose one that does",
                       quote(text), nodemap.parent));
    }
  }
  for (const Nodemap* sibling : children(nodemap.parent)) {
    if (const AddressRange* taken = find_overlap(*sibling, range)) {
      fail(EEXIST, fmt::format("{} overlaps {} of the nodemap {}; choose other addresses",
                               quote(text), quote(taken->text), sibling->name));
    }
  }
  nodemap.ranges.push_back(std::move(range));
}

void Nodemaps::remove_range(Nodemap& nodemap, std::string_view text) {
  const AddressRange range = AddressRange::parse(text);
  const AddressRange* own = find_overlap(nodemap, range);
  if (own == nullptr || own->first != range.first || own->last != range.last) {
    fail(ENOENT, fmt::format("the nodemap {} has no range {}; see `warren nodemap info`",
                             nodemap.name, quote(text)));
  }
  for (const Nodemap* child : children(nodemap.name)) {
    if (const AddressRange* inner = find_overlap(*child, range)) {
      fail(EBUSY, fmt::format("the child {} has {} within that range; delete that first",
                              child->name, quote(inner->text)));
    }
  }
  nodemap.ranges.erase(nodemap.ranges.begin() + (own - nodemap.ranges.data()));
}

// A child that would be left allowing more than its parent gets the same change.
void Nodemaps::pass_down(const std::string& name, const pb::Rules& rules, const Edit& edit,
                         Edited& edited) const {
  edited.emplace_back(name, rules);
  for (const Nodemap* child : children(name)) {
    const auto gain = find_gain(child->rules, rules);
    if (!gain) continue;
    pb::Rules own = child->rules;
    edit(own);
    if (find_gain(own, rules) || find_gain(own, child->rules)) {
      fail(EPERM, fmt::format("the child {} would be left with {}; change or delete it first",
                              child->name, *gain));
    }
    pass_down(child->name, own, edit, edited);
  }
}

void Nodemaps::change_rules(const Nodemap& nodemap, const Edit& edit) {
  pb::Rules rules = nodemap.rules;
  edit(rules);
  if (const auto gain = find_gain(rules, find(nodemap.parent).rules)) {
    fail(EPERM, fmt::format("{} cannot have {}: a child may only restrict its parent, {}",
                            nodemap.name, *gain, nodemap.parent));
  }
  Edited edited;
  pass_down(nodemap.name, rules, edit, edited);
  for (auto& [name, new_rules] : edited) nodemaps_.at(name).rules = std::move(new_rules);
}

void Nodemaps::list(const Nodemap& nodemap, bool with_descendants, pb::NodemapReply& reply) const {
  pb::NodemapInfo& info = *reply.add_nodemaps();
  info.set_name(nodemap.name);
  info.set_dynamic(nodemap.dynamic);
  *info.mutable_rules() = nodemap.rules;
  for (const AddressRange& range : nodemap.ranges) info.add_ranges(range.text);
  for (const Nodemap* at = &nodemap; !at->parent.empty(); at = &find(at->parent))
    info.set_depth(info.depth() + 1);
  if (!with_descendants) return;
  for (const Nodemap* child : children(nodemap.name)) list(*child, true, reply);
}

bool Nodemaps::changes(const Command& command) {
  return command.verb() != Command::LIST && command.verb() != Command::CLASSIFY;
}

pb::NodemapReply Nodemaps::execute(const Command& command) {
  const std::string& name = command.name();
  const std::string& key = command.key();
  const std::string& value = command.value();
  pb::NodemapReply reply;
  switch (command.verb()) {
    case Command::LIST:
      list(find(name.empty() ? kDefaultNodemap : name), name.empty(), reply);
      break;
    case Command::CLASSIFY:
      list(classify(parse_address(value)), false, reply);
      break;
    case Command::ADD:
      add_dynamic(name, value);
      break;
    case Command::REMOVE:
      changeable(name);
      remove(name);
      break;
    case Command::ADD_RANGE:
      add_range(changeable(name), value);
      break;
    case Command::REMOVE_RANGE:
      remove_range(changeable(name), value);
      break;
    case Command::MODIFY:
      change_rules(changeable(name), [&](pb::Rules& rules) { set_property(rules, key, value); });
      break;
    case Command::ADD_IDMAP:
      change_rules(changeable(name),
                   [&](pb::Rules& rules) { add_mapping(rules, parse_id_kind(key), value); });
      break;
    case Command::REMOVE_IDMAP:
      change_rules(changeable(name),
                   [&](pb::Rules& rules) { remove_mapping(rules, parse_id_kind(key), value); });
      break;
    default:
      fail(ENOSYS, "the coordinator does not know that command; use its version of warren");
  }
  return reply;
}

}  // namespace warren

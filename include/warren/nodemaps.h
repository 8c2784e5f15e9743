#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "warren/address_range.h"
#include "warren/nodemap_rules.h"

namespace warren {

constexpr const char* kDefaultNodemap = "default";

struct Nodemap {
  std::string name;
  std::string parent;  // Empty for `default`.
  bool dynamic = false;
  std::vector<AddressRange> ranges;
  pb::Rules rules;
};

// The tree of nodemaps. Pure logic. A change that throws has changed nothing.
//
// Persistent nodemaps hang from `default`, and are free in their rules. Dynamic ones hang from any,
// and never allow what their parent does not. A nodemap's ranges lie within its parent's, and
// apart from its siblings'.
class Nodemaps {
 public:
  static constexpr size_t kDeepest = 10;  // Levels of dynamic nodemaps.
  static constexpr size_t kMostNodemaps = 4096;
  static constexpr size_t kMostRanges = 4096;  // In one nodemap.

  // With `default` alone.
  explicit Nodemaps(pb::Rules for_default);
  Nodemaps() : Nodemaps(open_rules()) {}

  // For the configuration file. Ranges are added one at a time, so that an error has its line.
  void add_persistent(const std::string& name, pb::Rules rules);
  void add_persistent_range(const std::string& name, std::string_view range);

  // The innermost that has the address.
  const Nodemap& classify(const IpAddress& address) const;
  const Nodemap& find(const std::string& name) const;
  bool has_only_default() const { return nodemaps_.size() == 1; }

  static bool changes(const pb::NodemapCommand& command);
  // Changes dynamic nodemaps only. Lists nodemaps for LIST and CLASSIFY.
  pb::NodemapReply execute(const pb::NodemapCommand& command);

 private:
  using Edit = std::function<void(pb::Rules&)>;
  using Edited = std::vector<std::pair<std::string, pb::Rules>>;

  void add(Nodemap nodemap);
  void add_dynamic(const std::string& name, const std::string& parent);
  void remove(const std::string& name);
  void add_range(Nodemap& nodemap, std::string_view text);
  void remove_range(Nodemap& nodemap, std::string_view text);
  void change_rules(const Nodemap& nodemap, const Edit& edit);
  void pass_down(const std::string& name, const pb::Rules& rules, const Edit& edit,
                 Edited& edited) const;
  Nodemap& changeable(const std::string& name);
  std::vector<const Nodemap*> children(const std::string& name) const;
  void list(const Nodemap& nodemap, bool with_descendants, pb::NodemapReply& reply) const;

  std::map<std::string, Nodemap> nodemaps_;
};

}  // namespace warren

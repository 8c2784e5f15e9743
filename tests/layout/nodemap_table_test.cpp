// Ranges, nesting and id maps, with no coordinator.
#include <gtest/gtest.h>

#include <random>

#include "warren/nodemaps.h"
#include "warren/result.h"

namespace warren {
namespace {

using Verb = pb::NodemapCommand;

template <class Action>
int errno_of(Action action) {
  const auto result = attempt([&] { action(); });
  return result ? 0 : result.error().errnum;
}

TEST(AddressRangeTest, ReadsEachSyntax) {
  const std::vector<std::array<const char*, 3>> cases{
      {"10.0.0.7", "10.0.0.7", "10.0.0.7"},
      {" 10.0.0.7@TCP0 ", "10.0.0.7", "10.0.0.7"},
      {"10.0.[2-3].[0-255]@tcp", "10.0.2.0", "10.0.3.255"},
      {"10.0.[2-3].*", "10.0.2.0", "10.0.3.255"},
      {"10.0.0.[5,3-4,6-8/1]", "10.0.0.3", "10.0.0.8"},
      {"10.0.0.[1-9/2,2-8/2]@tcp", "10.0.0.1", "10.0.0.9"},
      {"10.0.2.0/23", "10.0.2.0", "10.0.3.255"},
      {"10.0.2.9/24@tcp", "10.0.2.0", "10.0.2.255"},
      {"0.0.0.0/0", "0.0.0.0", "255.255.255.255"},
      {"2001:db8::/112", "2001:db8::", "2001:db8::ffff"},
      {"*@tcp", "::", "ffff:ffff:ffff:ffff:ffff:ffff:ffff:ffff"}};
  for (const auto& [text, first, last] : cases) {
    EXPECT_EQ(AddressRange::parse(text).first, parse_address(first)) << text;
    EXPECT_EQ(AddressRange::parse(text).last, parse_address(last)) << text;
  }
}

TEST(AddressRangeTest, RefusesTheRest) {
  for (const char* text : {"",
                           "node7",
                           "10.0.0",
                           "10.0.0.0.1",
                           "10.0.0.256",
                           "10.0.0.[]",
                           "10.0.0.[3-1]",
                           "10.0.0.[1-256]",
                           "10.0.0.[1,3]",
                           "10.0.0.[1-9/2]",
                           "10.0.0.[1-9/0]",
                           "10.0.0.[1-9",
                           "10.0.0.1-9",
                           "10.0.0.[-1]",
                           "10.0.0.0/33",
                           "10.0.0.0/",
                           "::/129",
                           "10.0.0.1@o2ib",
                           "[1-600]@kfi",
                           "*@o2ib3",
                           "10.0.0.[1-4294967297]"}) {
    EXPECT_EQ(errno_of([&] { AddressRange::parse(text); }), EINVAL) << text;
  }
}

// A coordinator that listens on IPv6 sees its peers so.
TEST(AddressRangeTest, KnowsAnAddressInAnyDress) {
  EXPECT_EQ(parse_address("::ffff:10.0.0.7"), parse_address("10.0.0.7"));
  EXPECT_EQ(parse_address("fe80::1%eth0"), parse_address("fe80::1"));
}

// The cases of docs/nodemaps.md. P is persistent, A and B are its children, and C is A's.
class NodemapTableTest : public ::testing::Test {
 protected:
  NodemapTableTest() {
    pb::Rules rules = default_rules();
    set_property(rules, "fileset", "/p");
    for (const char* flag : {"readonly_mount", "deny_unknown", "deny_mount"})
      set_property(rules, flag, "1");
    add_mapping(rules, IdKind::user, "100-199:2100");
    table_.add_persistent("P", rules);
    table_.add_persistent_range("P", "10.0.0.[1-100]@tcp");
    EXPECT_EQ(add("A", "P") + add("B", "P") + add("C", "A"), 0);
    EXPECT_EQ(add_range("A", "10.0.0.[2-50]@tcp") + add_range("B", "10.0.0.[51-100]@tcp"), 0);
  }

  // Returns the errno. A refusal must leave the table as it was.
  int run(Verb::Verb verb, const std::string& name, const std::string& value = {},
          const std::string& key = {}) {
    Verb command;
    command.set_verb(verb);
    command.set_name(name);
    command.set_key(key);
    command.set_value(value);
    const std::string before = table_.execute({}).SerializeAsString();
    const int errnum = errno_of([&] { table_.execute(command); });
    EXPECT_TRUE(errnum == 0 || table_.execute({}).SerializeAsString() == before);
    return errnum;
  }
  int add(const std::string& name, const std::string& parent) {
    return run(Verb::ADD, name, parent);
  }
  int add_range(const std::string& name, const std::string& range) {
    return run(Verb::ADD_RANGE, name, range);
  }
  int set(const std::string& name, const std::string& property, const std::string& value) {
    return run(Verb::MODIFY, name, value, property);
  }
  std::string nodemap_of(const std::string& address) {
    return table_.classify(parse_address(address)).name;
  }
  const pb::Rules& rules(const std::string& name) { return table_.find(name).rules; }
  Nodemaps& table() { return table_; }

 private:
  Nodemaps table_{default_rules()};
};

TEST_F(NodemapTableTest, Row01DynamicWithoutParent) { EXPECT_EQ(add("D", ""), EINVAL); }
TEST_F(NodemapTableTest, Row02DynamicUnderDefault) { EXPECT_EQ(add("D", "default"), 0); }
TEST_F(NodemapTableTest, Row03NameWithHyphen) { EXPECT_EQ(add("job-1", "P"), EINVAL); }
TEST_F(NodemapTableTest, Row04ExistingName) { EXPECT_EQ(add("C", "B"), EEXIST); }
TEST_F(NodemapTableTest, Row05ChangeOfPersistent) {
  EXPECT_EQ(set("P", "deny_mount", "0"), ENXIO);
  EXPECT_EQ(add_range("P", "10.0.9.1"), ENXIO);
  EXPECT_EQ(run(Verb::REMOVE, "P"), ENXIO);
}
TEST_F(NodemapTableTest, Row06RangeInsideParent) {
  EXPECT_EQ(add_range("C", "10.0.0.[2-25]@tcp"), 0);
  EXPECT_EQ(nodemap_of("10.0.0.1") + nodemap_of("10.0.0.25") + nodemap_of("10.0.0.26") +
                nodemap_of("10.0.0.51") + nodemap_of("10.0.0.101"),
            "PCABdefault");
}
TEST_F(NodemapTableTest, Row07RangeEqualToParents) {
  EXPECT_EQ(add_range("C", "10.0.0.[2-50]@tcp"), 0);
  EXPECT_EQ(nodemap_of("10.0.0.50"), "C");
}
TEST_F(NodemapTableTest, Row08RangeOfUncle) { EXPECT_EQ(add_range("C", "10.0.0.[51-52]"), EINVAL); }
TEST_F(NodemapTableTest, Row09Straddling) { EXPECT_EQ(add_range("C", "10.0.0.[26-60]"), EEXIST); }
TEST_F(NodemapTableTest, Row10OutsideParent) { EXPECT_EQ(add_range("A", "10.0.1.1@tcp"), EINVAL); }
TEST_F(NodemapTableTest, Row11PersistentOverlap) {
  table().add_persistent("Q", default_rules());
  EXPECT_EQ(errno_of([&] { table().add_persistent_range("Q", "10.0.0.[100-110]"); }), EEXIST);
}
TEST_F(NodemapTableTest, Row12NotContiguous) {
  ASSERT_EQ(add("D", "default"), 0);
  EXPECT_EQ(add_range("D", "10.1.[1-2].[1-5]@tcp"), EINVAL);
}
TEST_F(NodemapTableTest, Row13ChangeOfDefault) {
  EXPECT_EQ(run(Verb::REMOVE, "default"), EINVAL);
  EXPECT_EQ(add_range("default", "10.1.0.1"), EINVAL);
  EXPECT_EQ(run(Verb::ADD_IDMAP, "default", "500:1000", "uid"), EINVAL);
}
TEST_F(NodemapTableTest, Row14Admin) { EXPECT_EQ(set("A", "admin", "1"), EPERM); }
TEST_F(NodemapTableTest, Row15TrustedHasNoExemption) { EXPECT_EQ(set("A", "trusted", "1"), EPERM); }
TEST_F(NodemapTableTest, Row16ReadOnlyAndDenyUnknownStay) {
  EXPECT_EQ(set("A", "readonly_mount", "0"), EPERM);
  EXPECT_EQ(set("A", "deny_unknown", "0"), EPERM);
}
TEST_F(NodemapTableTest, Row17DenyMountStays) { EXPECT_EQ(set("A", "deny_mount", "0"), EPERM); }
TEST_F(NodemapTableTest, Row18NoRaisingOfPrivileges) {
  EXPECT_EQ(set("A", "child_raise_privileges", "admin"), EOPNOTSUPP);
}
TEST_F(NodemapTableTest, Row19SquashIdOnlyWhereItGivesNothing) {
  EXPECT_EQ(set("A", "squash_uid", "77"), 0);
  EXPECT_EQ(set("A", "squash_gid", "77"), EPERM);
  ASSERT_EQ(add("D", "default"), 0);
  EXPECT_EQ(set("D", "squash_uid", "77"), EPERM);
  EXPECT_EQ(set("D", "deny_unknown", "1") + set("D", "squash_uid", "77"), 0);
  EXPECT_EQ(set("D", "deny_unknown", "0"), EPERM) << "that would get there in three steps";
}
TEST_F(NodemapTableTest, Row20SquashToRoot) { EXPECT_EQ(set("A", "squash_uid", "0"), EINVAL); }
TEST_F(NodemapTableTest, Row21NoNewMapping) {
  EXPECT_EQ(run(Verb::ADD_IDMAP, "A", "500:1000", "uid"), EPERM);
}
TEST_F(NodemapTableTest, Row22NoOffsets) { EXPECT_EQ(set("A", "offset", "100000"), EOPNOTSUPP); }
TEST_F(NodemapTableTest, Row23LongerFileset) {
  EXPECT_EQ(set("A", "fileset", "/p//x/"), 0);
  EXPECT_EQ(rules("C").fileset(), "p/x") << "the child follows";
}
TEST_F(NodemapTableTest, Row24OtherFileset) {
  EXPECT_EQ(set("A", "fileset", "/pother"), EPERM);
  EXPECT_EQ(set("A", "fileset", "/q"), EPERM);
  EXPECT_EQ(set("A", "fileset", "/p/../q"), EINVAL);
}
TEST_F(NodemapTableTest, Row25NoFileset) {
  EXPECT_EQ(set("A", "fileset", ""), EPERM);
  EXPECT_EQ(set("A", "fileset", "/"), EPERM);
}
TEST_F(NodemapTableTest, Row26DeletionIsRecursive) {
  ASSERT_EQ(add_range("C", "10.0.0.[2-25]"), 0);
  EXPECT_EQ(run(Verb::REMOVE, "A"), 0);
  EXPECT_EQ(run(Verb::LIST, "C"), ENOENT);
  EXPECT_EQ(nodemap_of("10.0.0.10@tcp"), "P");
}

TEST_F(NodemapTableTest, SiblingsAreDisjoint) {
  EXPECT_EQ(add_range("B", "10.0.0.50"), EEXIST);
  ASSERT_EQ(add("D", "default"), 0);
  EXPECT_EQ(add_range("D", "10.0.0.0/24"), EEXIST) << "it would take P's nodes from P";
}

TEST_F(NodemapTableTest, NestsTenDeep) {
  std::string parent = "B";
  for (size_t depth = 2; depth <= Nodemaps::kDeepest; ++depth) {
    const std::string name = "level" + std::to_string(depth);
    ASSERT_EQ(add(name, std::exchange(parent, name)) + add_range(name, "10.0.0.60"), 0);
  }
  EXPECT_EQ(nodemap_of("10.0.0.60"), "level10");
  EXPECT_EQ(add("level11", parent), ELOOP);
}

TEST_F(NodemapTableTest, ARangeStaysWhileAChildUsesIt) {
  ASSERT_EQ(add_range("C", "10.0.0.7"), 0);
  EXPECT_EQ(run(Verb::REMOVE_RANGE, "A", "10.0.0.[2-50]"), EBUSY);
  EXPECT_EQ(
      run(Verb::REMOVE_RANGE, "C", "10.0.0.7/32") + run(Verb::REMOVE_RANGE, "A", "10.0.0.[2-50]"),
      0);
  EXPECT_EQ(nodemap_of("10.0.0.7"), "P");
}

TEST_F(NodemapTableTest, AChildMayRemoveMappingsAndRestoreThem) {
  ASSERT_EQ(run(Verb::REMOVE_IDMAP, "A", "150:2150", "uid"), 0);
  EXPECT_EQ(mappings_of(rules("C"), IdKind::user),
            (std::vector<std::string>{"100-149:2100-2149", "151-199:2151-2199"}));
  EXPECT_EQ(run(Verb::ADD_IDMAP, "C", "150:2150", "uid"), EPERM);
  EXPECT_EQ(run(Verb::ADD_IDMAP, "A", "150:3000", "uid"), EPERM);
  EXPECT_EQ(run(Verb::ADD_IDMAP, "A", "150:2150", "uid"), 0);
  EXPECT_EQ(known_id(rules("C"), IdKind::user, 150), std::nullopt) << "a gain is not passed down";
}

TEST_F(NodemapTableTest, AChildsFilesetIsNotMovedSideways) {
  ASSERT_EQ(set("C", "fileset", "/p/y"), 0);
  EXPECT_EQ(set("A", "fileset", "/p/x"), EPERM);
}

// What any user of a dynamic nodemap can do, some user of its parent can.
void expect_no_gain(const pb::Rules& child, const pb::Rules& parent) {
  ASSERT_TRUE((child.fileset() + "/").starts_with(parent.fileset() + "/"));
  ASSERT_TRUE(child.read_only() || !parent.read_only());
  ASSERT_TRUE(child.deny_mount() || !parent.deny_mount());
  for (const uint32_t id : {0, 1, 100, 101, 102, 103, 500}) {
    const auto known = known_id(child, IdKind::user, id);
    if (known) {
      ASSERT_EQ(known, known_id(parent, IdKind::user, id));
    } else if (!child.deny_unknown()) {
      ASSERT_FALSE(parent.deny_unknown());
      ASSERT_EQ(child.uids().squash(), parent.uids().squash());
    }
  }
}

TEST_F(NodemapTableTest, NoSequenceOfChangesLetsAChildGain) {
  pb::Rules loose = default_rules();
  set_property(loose, "fileset", "/q");
  set_property(loose, "admin", "1");
  add_mapping(loose, IdKind::user, "100-103:2100");
  table().add_persistent("Q", loose);
  ASSERT_EQ(add("q1", "Q") + add("q2", "q1") + add("q3", "q2"), 0);
  std::mt19937 random(7);
  const auto any = [&](const std::vector<std::string>& of) { return of[random() % of.size()]; };
  int accepted = 0;
  for (int step = 0; step < 2000; ++step) {
    const std::string name = any({"q1", "q2", "q3"});
    const std::array<std::function<int()>, 4> changes{
        [&] {
          return set(name,
                     any({"admin", "trusted", "deny_unknown", "readonly_mount", "deny_mount"}),
                     any({"0", "1"}));
        },
        [&] {
          return set(name, "fileset", any({"/", "/q", "/q/a", "/q/b", "/q/a/b", "/qa"}));
        },
        [&] {
          return set(name, "squash_uid", any({"77", "65534"}));
        },
        [&] {
          return run(random() % 2 == 0 ? Verb::ADD_IDMAP : Verb::REMOVE_IDMAP, name,
                     any({"100:2100", "101-102:2101", "100-103:2100", "103:2100", "500:9"}), "uid");
        }};
    accepted += changes.at(random() % changes.size())() == 0 ? 1 : 0;
    for (const char* child : {"q1", "q2", "q3"})
      ASSERT_NO_FATAL_FAILURE(expect_no_gain(rules(child), rules(table().find(child).parent)));
  }
  EXPECT_GT(accepted, 400);
}

TEST(IdMapTest, MapsAsLustreDoes) {
  pb::Rules rules = default_rules();
  add_mapping(rules, IdKind::user, "500-599:1000-1099");
  const auto on_global = [&](uint32_t id) { return id_on_global(rules, IdKind::user, id); };
  const auto three = [&] { return std::array{on_global(0), on_global(599), on_global(600)}; };
  EXPECT_EQ(three(), (std::array{65534U, 1099U, 65534U}));
  EXPECT_EQ(id_on_global(rules, IdKind::group, 500), 65534U);
  EXPECT_EQ(id_on_node(rules, IdKind::user, 1001), 501U);
  EXPECT_EQ(id_on_node(rules, IdKind::user, 501), 65534U);
  rules.set_admin(true);
  EXPECT_EQ(three(), (std::array{0U, 1099U, 65534U}));
  rules.set_admin(false);
  rules.set_trusted(true);
  EXPECT_EQ(three(), (std::array{65534U, 599U, 600U}));
}

TEST(IdMapTest, RefusesMappingsThatAreAmbiguousOrMalformed) {
  pb::Rules rules = default_rules();
  add_mapping(rules, IdKind::user, "500-599:1000");
  const auto add = [&](const char* text) {
    return errno_of([&] { add_mapping(rules, IdKind::user, text); });
  };
  for (const char* text : {"599:7", "7:1099", "400-700:5000"}) EXPECT_EQ(add(text), EEXIST) << text;
  for (const char* text : {"", "7", "7:", "a:b", "7:8:9", "9-7:20", "7-9:20-21", "-1:7", "7:0",
                           "7:4294967295", "1-9:4294967290"}) {
    EXPECT_EQ(add(text), EINVAL) << text;
  }
}

}  // namespace
}  // namespace warren

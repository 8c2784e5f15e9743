// Which write holds each byte of a file, and which node takes each page to global.
#include <gtest/gtest.h>

#include <algorithm>
#include <map>
#include <numeric>
#include <random>
#include <set>

#include "coordinator/drain/ownership.h"
#include "warren/extent_map.h"

namespace warren {
namespace {

// Where each byte is: its node, address and stamp.
using Origin = std::tuple<NodeId, uint64_t, int64_t>;
using ByteModel = std::map<uint64_t, Origin>;

ByteModel bytes_of(std::span<const Extent> extents) {
  ByteModel bytes;
  for (const Extent& extent : extents) {
    for (uint64_t i = 0; i < extent.range.length().bytes; ++i) {
      const Origin origin{extent.node, extent.is_hole() ? 0 : extent.address.bytes + i,
                          raw(extent.stamp)};
      EXPECT_TRUE(bytes.emplace(extent.range.begin.bytes + i, origin).second) << "a byte is twice";
    }
  }
  return bytes;
}

ByteModel slice(const ByteModel& bytes, Range range) {
  return {bytes.lower_bound(range.begin.bytes), bytes.lower_bound(range.end.bytes)};
}

Extent extent_of(uint32_t node, uint64_t begin, uint64_t end, int64_t stamp = 1) {
  const Address address{node == 0 ? 0 : begin + 1000 * static_cast<uint64_t>(stamp)};
  return {{Offset{begin}, Offset{end}}, NodeId{node}, address, stamp_from(stamp)};
}

Range random_range(std::mt19937& random) {
  const Offset begin{random() % 200};
  return {begin, begin + Size{random() % 60}};
}

// These return what the model drops.
ByteModel insert_into(ByteModel& model, const Extent& extent) {
  ByteModel dropped;
  for (auto [offset, origin] : bytes_of({&extent, 1})) {
    const auto [held, is_new] = model.emplace(offset, origin);
    if (is_new) continue;
    if (std::get<int64_t>(held->second) < raw(extent.stamp)) std::swap(held->second, origin);
    dropped[offset] = origin;
  }
  return dropped;
}

ByteModel erase_from(ByteModel& model, Range range, int64_t through) {
  ByteModel dropped;
  for (const auto& [offset, origin] : slice(model, range)) {
    if (std::get<int64_t>(origin) <= through) dropped.insert(model.extract(offset));
  }
  return dropped;
}

// Reports arrive in any order, and a stage is freed by the pieces that are dropped.
TEST(ExtentMapTest, AgreesWithAModelOfBytes) {
  for (unsigned seed = 1; seed <= 30; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    std::vector<int64_t> stamps(150);
    std::iota(stamps.begin(), stamps.end(), 1);
    std::shuffle(stamps.begin(), stamps.end(), random);
    ExtentMap map;
    ByteModel model;
    for (const int64_t stamp : stamps) {
      const Range range = random_range(random);
      std::vector<Extent> dropped;
      const auto note = [&](const Extent& piece) { dropped.push_back(piece); };
      ByteModel expected;
      if (random() % 3 == 0) {
        map.erase(range, stamp_from(stamp), note);
        expected = erase_from(model, range, stamp);
      } else {
        const Extent extent = extent_of(random() % 4, range.begin.bytes, range.end.bytes, stamp);
        map.insert(extent, note);
        expected = insert_into(model, extent);
      }
      ASSERT_EQ(bytes_of(dropped), expected);
      ASSERT_EQ(bytes_of(map.within(kWholeFile)), model);
      const Range window = random_range(random);
      ASSERT_EQ(bytes_of(map.within(window)), slice(model, window));
    }
  }
}

TEST(ExtentMapTest, FindsTheNextExtentAndTheEndOfData) {
  ExtentMap map;
  const auto ignore = [](const Extent&) {};
  map.insert(extent_of(1, 10, 20), ignore);
  EXPECT_EQ(map.first_from(Offset{0}), extent_of(1, 10, 20));
  EXPECT_EQ(map.first_from(Offset{15}), extent_of(1, 15, 20));
  EXPECT_EQ(map.first_from(Offset{20}), std::nullopt);
  EXPECT_EQ(map.data_end(), Offset{20});
  map.insert(extent_of(0, 18, 30, 2), ignore);
  EXPECT_EQ(map.data_end(), Offset{});
}

constexpr Size kPage = 4_KiB;
constexpr NodeId kVolunteer{9};

Ownership assign(const std::vector<Extent>& extents) {
  return assign_pages(extents, kPage, kVolunteer, [](NodeId node) { return node; });
}

// Extents of up to `longest` bytes from three nodes, with holes, slivers and gaps among them.
std::vector<Extent> random_chunk(std::mt19937& random, uint64_t longest) {
  std::vector<Extent> extents;
  for (uint64_t at = 0; at < 40 * kPage.bytes;) {
    if (random() % 4 == 0) at += random() % kPage.bytes;
    const uint64_t end = at + 1 + random() % (random() % 4 == 0 ? 100 : longest);
    extents.push_back(extent_of(random() % 4, at, end));
    at = end;
  }
  return extents;
}

// The nodes that have something in each page.
using PageUsers = std::map<Offset, std::set<NodeId>>;

void note_pages(PageUsers& users, Range range, NodeId node) {
  for (Offset page = range.begin.floor(kPage); page < range.end; page = page + kPage) {
    users[page].insert(node);
  }
}

uint64_t shared_pages(const PageUsers& users) {
  return std::count_if(users.begin(), users.end(),
                       [](const auto& page) { return page.second.size() > 1; });
}

// Puts together again what was cut at the edges of pages.
std::vector<Extent> rejoined(std::vector<Extent> pieces, std::span<const Extent> originals) {
  std::sort(pieces.begin(), pieces.end(),
            [](const Extent& a, const Extent& b) { return a.range.begin < b.range.begin; });
  std::vector<Extent> whole;
  for (const Extent& piece : pieces) {
    const bool continues = !whole.empty() && whole.back().range.end == piece.range.begin &&
                           originals[whole.size() - 1].clip(piece.range) == piece;
    if (continues) {
      whole.back().range.end = piece.range.end;
    } else if (whole.size() < originals.size()) {
      whole.push_back(piece);
    } else {
      ADD_FAILURE() << "a piece is left over";
    }
  }
  return whole;
}

// Two NFS clients that write one page lose each other's bytes.
TEST(OwnershipTest, EachPageHasOneOwnerAndEachByteGoesOnce) {
  for (unsigned seed = 1; seed <= 300; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    const std::vector<Extent> extents = random_chunk(random, seed % 2 == 0 ? 3000 : 60'000);
    PageUsers writers;
    for (const Extent& extent : extents) {
      if (!extent.is_hole()) note_pages(writers, extent.range, extent.node);
    }
    const Ownership ownership = assign(extents);

    PageUsers owners;
    std::vector<Extent> pieces;
    for (const Share& share : ownership.shares) {
      Size bytes;
      for (const Extent& piece : share.extents) {
        note_pages(owners, piece.range, share.owner);
        pieces.push_back(piece);
        if (!piece.is_hole()) bytes += piece.range.length();
      }
      ASSERT_NE(share.owner, NodeId{});
      ASSERT_EQ(share.bytes, bytes);
    }
    ASSERT_EQ(shared_pages(owners), 0U);
    ASSERT_EQ(rejoined(pieces, extents), extents);
    ASSERT_EQ(ownership.contested_pages, shared_pages(writers));
  }
}

TEST(OwnershipTest, LongRunsStayWithTheirWritersButForTheContestedPage) {
  const Ownership ownership = assign({extent_of(1, 0, 40'000), extent_of(2, 40'000, 80'000)});
  ASSERT_EQ(ownership.shares.size(), 2U);
  EXPECT_EQ(ownership.shares[0].owner, NodeId{1});
  EXPECT_EQ(ownership.shares[1].owner, NodeId{2});
  EXPECT_EQ(ownership.shares[1].extents, std::vector{extent_of(2, 40'960, 80'000)});
}

TEST(OwnershipTest, FinelyInterleavedRecordsGoToOneOwner) {
  std::vector<Extent> records;
  for (uint64_t i = 0; i < 100; ++i)
    records.push_back(extent_of(1 + i % 4, i * 999, i * 999 + 999));
  const Ownership ownership = assign(records);
  ASSERT_EQ(ownership.shares.size(), 1U);
  EXPECT_EQ(ownership.shares[0].extents.front().range.begin, Offset{});
  EXPECT_EQ(ownership.shares[0].bytes, Size{99'900});
}

TEST(OwnershipTest, AContestedPageGoesToItsLongestPart) {
  for (const uint64_t boundary : {65'536 + 100, 65'536 + 4000}) {
    const Ownership ownership =
        assign({extent_of(1, 0, boundary), extent_of(2, boundary, 131'072)});
    ASSERT_EQ(ownership.shares.size(), 2U);
    EXPECT_EQ(ownership.shares[0].bytes, Size{boundary < 67'584 ? 65'536U : 69'632U});
  }
}

TEST(OwnershipTest, ALostNodesPagesGoToItsPartnerAndHolesToTheVolunteer) {
  const std::vector extents{extent_of(1, 0, 65'536), extent_of(0, 65'536, 131'072)};
  const auto partner = [](NodeId) { return NodeId{2}; };
  const Ownership ownership = assign_pages(extents, kPage, kVolunteer, partner);
  ASSERT_EQ(ownership.shares.size(), 2U);
  EXPECT_EQ(ownership.shares[0].owner, NodeId{2});
  EXPECT_EQ(ownership.shares[1].owner, kVolunteer);
}

}  // namespace
}  // namespace warren

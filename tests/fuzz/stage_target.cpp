// Scanning a segment stays within it, and never passes damaged bytes as good.
#include "frames.h"
#include "fs/stage/segment.h"
#include "targets.h"
#include "tests/sim/world.h"
#include "warren/checksum.h"

namespace warren::fuzz {
namespace {
namespace segments {

enum Kind : uint8_t { kWrite, kDamage, kForgedSlot, kKinds };

constexpr size_t kSize = records::kHeaderSize.bytes + 1024;
constexpr SegmentId kId{3};

// Reads a segment as a node does after a restart.
class Inherited : public SegmentView {
 public:
  using SegmentView::SegmentView;
  using SegmentView::take_over;
};

// Replaces the latest slot's fields, and gives it the checksum that they need.
void forge_slot(const SegmentView& segment, uint64_t number, std::string fields) {
  fields.resize(records::kSlotSize.bytes - sizeof(uint64_t));
  const uint64_t sum = htole64(checksum(fields, uint64_t{raw(kId)} << 32U | number));
  fields.append(reinterpret_cast<const char*>(&sum), sizeof sum);
  std::copy(fields.begin(), fields.end(), &segment.memory()[segment.slots_begin().bytes]);
}

// Two bytes say where, and the rest goes there.
void damage(MutableBytes memory, std::string_view bytes) {
  if (bytes.size() < 2) return;
  const size_t at = (static_cast<uint8_t>(bytes[0]) << 8U | static_cast<uint8_t>(bytes[1])) % kSize;
  bytes.copy(&memory[at], memory.size() - at, 2);
}

void run(Bytes input) {
  std::ignore = attempt([&] { SegmentView::scan(input); });

  std::vector<char> memory(kSize);
  SegmentView segment(memory);
  segment.begin(kId, 1);
  std::map<Address, std::string> written;
  bool forged = false;
  for (const auto& [kind, bytes] : split_frames(input, kKinds)) {
    if (kind == kWrite && !bytes.empty() && bytes.size() <= segment.free_space().size()) {
      written[segment.append(FileId{2}, Offset{written.size()}, bytes, stamp_from(1))] = bytes;
    }
    if (kind == kDamage) damage(memory, bytes);
    if (kind == kForgedSlot && !written.empty()) forge_slot(segment, written.size() - 1, bytes);
    forged = forged || kind == kForgedSlot;
  }

  Inherited inherited(memory);
  const auto contents = attempt([&] { return inherited.take_over(); });
  for (const StagedWrite& write : contents ? contents->writes : std::vector<StagedWrite>{}) {
    if (write.is_creation()) continue;
    const Extent& extent = write.extent;
    sim::expect(extent.range.end <= kMaxOffset &&
                    position_of(extent.address) + extent.range.length() <= Size{kSize},
                "a write lies outside its file or its segment");
    const auto data = attempt([&] { return std::string(as_text(inherited.read(extent))); });
    sim::expect(!data || forged || *data == written[extent.address], "damaged bytes passed");
  }
}

std::vector<std::string> corpus() {
  const std::string writes = frame(kWrite, "first") + frame(kWrite, "the second write");
  std::string slot(40, '\0');
  slot[25] = 0x10;  // Its position is the first after the header...
  slot[28] = 5;     // ...and this is its length.
  return {writes, writes + frame(kDamage, "\x10\x07xx"), writes + frame(kDamage, "\x13\xd8xx"),
          writes + frame(kForgedSlot, slot)};
}

}  // namespace segments
}  // namespace

Target stage_target() { return {segments::run, segments::corpus}; }

}  // namespace warren::fuzz

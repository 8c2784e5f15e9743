#pragma once

#include <csignal>

#include "support/fixtures.h"

namespace warren::testing {

// A call of this size makes the library ask for a permit at once.
inline constexpr off_t kWorthAsking = 128 * kKiB;

class PreloadTest : public JobTest {
 protected:
  // Stops a node for as long as it lives, so that only calls which do without the node return.
  class Frozen {
   public:
    explicit Frozen(Process& node) : node_(node) { node_.signal(SIGSTOP); }
    Frozen(const Frozen&) = delete;
    Frozen& operator=(const Frozen&) = delete;
    ~Frozen() { node_.signal(SIGCONT); }

   private:
    Process& node_;
  };

  // Writes `bytes` at the start of the file until the library takes them, and leaves the node
  // stopped. A lane that idles is closed, so this waits for nothing in between.
  std::unique_ptr<Frozen> write_past_kernel(const File& file, std::string_view bytes) {
    std::unique_ptr<Frozen> frozen;
    await("an open lane", [&] {
      frozen.reset();
      for (int i = 0; i < 16; ++i) file.write_at(0, bytes);
      frozen = std::make_unique<Frozen>(job().node(0));
      await("the node to stop", [&] {
        return static_cast<bool>(
            contains(read_file(proc_directory(job().node(0).pid()) / "status"), "(stopped)"));
      });
      return open_lane().has_value();
    });
    return frozen;
  }

  // Where a segment's header keeps its count of records, and the flag that makes it a lane.
  static constexpr off_t kCountAt = 32;
  static constexpr off_t kFlagsAt = 39;
  static constexpr char kOpenFlag = 0x20;

  std::optional<Path> open_lane() {
    for (const auto& entry : fs::recursive_directory_iterator(job().stage(0))) {
      if (!entry.path().filename().native().starts_with("segment-")) continue;
      const std::string flags = File(entry.path(), O_RDONLY).read_at(kFlagsAt, 1);
      if (!flags.empty() && (flags[0] & kOpenFlag) != 0) return entry.path();
    }
    return std::nullopt;
  }

  void expect_on_other_node_and_global(const Path& name, std::string_view expected) {
    EXPECT_TRUE(holds(on(1) / name, expected));
    job().drain();
    EXPECT_TRUE(holds(global() / name, expected));
  }
};

}  // namespace warren::testing

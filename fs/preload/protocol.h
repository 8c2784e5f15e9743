#pragma once

#include <linux/futex.h>
#include <pthread.h>
#include <sys/ioctl.h>

#include <array>
#include <atomic>

#include "warren/units.h"

// What a node and the preload library share: one mapped file in the stage, the board, and three
// questions, which are ioctls on the application's own descriptor. Neither side ever waits for a
// lock of the other's.
namespace warren::preload {

constexpr const char* kBoardFile = "board";
// Only a warren mount has this attribute, and asking for it is harmless on any descriptor.
constexpr const char* kProbe = "system.warren.preload";

// Lets programs read or write one file past the kernel.
struct Permit {
  std::atomic<uint64_t> key;  // The permit holds while this is what `Attach` gave.
  // An answer to `Locate` holds while this is what it gave. Whoever changes the file clears it.
  std::atomic<uint64_t> view;
};

struct Board {
  uint64_t id;
  // The node holds this robust mutex, so the kernel marks it when the node dies.
  pthread_mutex_t life;
  // The latest that the job clock can be is the monotonic clock plus this.
  std::atomic<Duration> clock_offset;
  alignas(64) std::atomic<Stamp> last_stamp;
  alignas(64) std::array<Permit, 4096> permits;

  bool is_orphaned() {
    return (std::atomic_ref(life.__data.__lock).load() & FUTEX_OWNER_DIED) != 0;
  }

  struct Taken {
    Stamp previous;
    Stamp stamp;
  };
  // All of the node's writes are stamped here, so no two stamps are alike.
  Taken take_stamp(Stamp at_least) {
    for (Stamp previous = last_stamp.load();;) {
      const Stamp stamp = std::max(at_least, std::min(previous, Stamp::max() - 1ns) + 1ns);
      if (last_stamp.compare_exchange_weak(previous, stamp)) return {previous, stamp};
    }
  }
};

struct SegmentName {
  uint32_t number = 0;  // Of its file.
  SegmentId id{};
};

// Asks for a permit. The node takes it back at each close of the file, among other times.
struct Attach {
  // `none` ends the permit that there is, and `map` rules out one to write as well.
  enum class Purpose : uint32_t { read, write, none, map } purpose;
  uint32_t unprivileged;
  // The answer.
  Instant now;
  uint64_t board;
  FileId file;
  Offset max_file_size;
  uint64_t key;
  uint32_t permit;
  std::array<char, 1024> stage;
};

// Asks for a segment to append to.
struct Lane {
  Size room;
  SegmentName segment;  // The last one, and then the answer.
};

// Asks where the file's bytes from `range.begin` on are, as far as they are in this node's stage.
struct Locate {
  struct Piece {
    Range range;
    SegmentName segment;
    Size position;
  };
  Range range;  // The answer says how far it reaches.
  uint64_t view;
  uint64_t count;
  uint64_t unchanged;  // Not zero if global alone has the file's bytes, while the view holds.
  std::array<Piece, 255> pieces;
};

// A change to anything here, or to the records, takes new numbers.
constexpr unsigned kAttach = _IOWR('w', 1, Attach);
constexpr unsigned kLane = _IOWR('w', 2, Lane);
constexpr unsigned kLocate = _IOWR('w', 3, Locate);

}  // namespace warren::preload

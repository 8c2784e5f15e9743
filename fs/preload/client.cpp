#include "client.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "append.h"
#include "fs/stage/records.h"
#include "read_ahead.h"

namespace warren::preload {
namespace {

using Purpose = Attach::Purpose;

// Descriptors that are this far apart share their entries below.
constexpr size_t kDescriptors = 256;
constexpr size_t kMostStages = 8;
constexpr size_t kMostReadAhead = 4;

size_t entry_of(int fd) { return static_cast<unsigned>(fd) % kDescriptors; }

// A question to the node costs as much as a call through the mount, and may be in vain. So a
// descriptor earns its questions by its calls: the first soon, and then one in 64 or one a MiB.
class Credit {
 public:
  void earn(Size size) {
    const uint64_t calls = 1 + size.bytes / (16_KiB).bytes;
    balance_ =
        static_cast<int16_t>(std::min<int64_t>(balance_ + static_cast<int64_t>(calls), kMost));
  }
  bool spend() {
    if (balance_ < kFirst) return false;
    balance_ -= kPrice;
    return true;
  }

 private:
  static constexpr int16_t kFirst = 4;
  static constexpr int16_t kPrice = 64;
  static constexpr int16_t kMost = 3 * kPrice;
  int16_t balance_ = 0;
};

struct Attachment {
  int fd = -1;
  uint32_t closes = 0;
  MappedStage* stage = nullptr;
  Ticket ticket;
  Offset max_file_size;
  bool reads = false;
  bool writes = false;
  bool is_new = false;  // Its first lane or view is paid for.
  bool has_view = false;
  bool direct = false;
};

// A thread gets these when it first meets a warren file.
struct Tables {
  std::array<Attachment, kDescriptors> attachments;
  std::array<MappedStage, kMostStages> stages;
  size_t stages_made = 0;
  std::array<ReadAhead, kMostReadAhead> read_aheads;
  // Left untouched until each is needed.
  union {
    std::array<Locate, kDescriptors> views;
  };
  Tables() {}  // NOLINT(modernize-use-equals-default)
};

struct Thread {
  Tables* tables = nullptr;
  volatile bool inside = false;
  std::array<Credit, kDescriptors> credits;
};

struct alignas(64) Users {
  std::atomic<int32_t> holding;
  std::atomic<int32_t> replacing;
};

// NOLINTBEGIN(*-avoid-non-const-global-variables): a library that stands in for libc has no caller
// to keep its state.
constinit thread_local Thread thread;
constinit std::array<std::atomic<uint32_t>, kDescriptors> closes;
constinit std::array<Users, kDescriptors> users;
// A child of vfork shares this memory but not the descriptors, and runs no fork handler.
pid_t process = 0;
pthread_key_t tables_key;
// NOLINTEND(*-avoid-non-const-global-variables)

[[gnu::constructor]] void start() {
  const auto free_tables = [](void* tables) {
    thread.inside = true;
    static_cast<Tables*>(tables)->~Tables();
    ::munmap(tables, sizeof(Tables));
  };
  if (::pthread_key_create(&tables_key, free_tables) != 0) return;
  process = ::getpid();
  ::pthread_atfork(nullptr, nullptr, [] {
    process = ::getpid();
    // The threads that they count are not in the child.
    for (Users& entry : users) {
      if (entry.holding != 0 || entry.replacing != 0) entry.holding = entry.replacing = 0;
    }
  });
}

// Keeps signal handlers out, and errno as it was.
class Entry {
 public:
  Entry() : nested_(thread.inside), errnum_(errno) {
    thread.inside = true;
    std::atomic_signal_fence(std::memory_order_seq_cst);
  }
  Entry(const Entry&) = delete;
  Entry& operator=(const Entry&) = delete;
  ~Entry() {
    errno = errnum_;
    std::atomic_signal_fence(std::memory_order_seq_cst);
    thread.inside = nested_;
  }
  bool is_nested() const { return nested_; }

 private:
  bool nested_;
  int errnum_;
};

bool is_on_warren(int fd) { return ::fgetxattr(fd, kProbe, nullptr, 0) == 0; }

bool make_tables() {
  if (thread.tables != nullptr) return true;
  void* memory =
      ::mmap(nullptr, sizeof(Tables), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) return false;
  thread.tables = new (memory) Tables;
  ::pthread_setspecific(tables_key, memory);
  return true;
}

MappedStage& stage_of(const Attach& answer) {
  Tables& tables = *thread.tables;
  for (MappedStage& stage : tables.stages) {
    if (stage.is(answer.board)) return stage;
  }
  MappedStage& stage = tables.stages.at(tables.stages_made++ % kMostStages);
  for (Attachment& attachment : tables.attachments) {
    if (attachment.stage == &stage) attachment = {};
  }
  std::destroy_at(&stage);
  return *std::construct_at(&stage, answer);
}

// What only the kernel can do stays with it.
bool can_do_without_kernel(int flags, Purpose purpose) {
  if (purpose == Purpose::read) return (flags & O_ACCMODE) != O_WRONLY;
  // An asynchronous direct read would stop at the size that the kernel last knew.
  const bool may_read_directly = (flags & O_DIRECT) != 0 && (flags & O_ACCMODE) == O_RDWR;
  rlimit file_size{};
  return (flags & (O_APPEND | O_DSYNC)) == 0 && !may_read_directly &&
         ::getrlimit(RLIMIT_FSIZE, &file_size) == 0 && file_size.rlim_cur == RLIM_INFINITY;
}

Attachment* attach(int fd, Purpose purpose) {
  const uint32_t closes_before = closes.at(entry_of(fd));
  if (!is_on_warren(fd) || ::getpid() != process) return nullptr;
  const int flags = static_cast<int>(::syscall(SYS_fcntl, fd, F_GETFL));
  Attach question{purpose, ::geteuid() != 0 ? 1U : 0U};
  const Instant asked = std::chrono::steady_clock::now();
  if (!can_do_without_kernel(flags, purpose) || !make_tables() ||
      ::ioctl(fd, kAttach, &question) != 0) {
    return nullptr;
  }
  const Attach& answer = question;
  // In another time namespace, this program's stamps would be wrong.
  if (answer.now < asked || answer.now > std::chrono::steady_clock::now()) return nullptr;
  MappedStage& stage = stage_of(answer);
  Board* board = stage.board();
  if (board == nullptr || answer.permit >= board->permits.size()) return nullptr;
  Attachment& attachment = thread.tables->attachments.at(entry_of(fd));
  attachment = {.fd = fd,
                .closes = closes_before,
                .stage = &stage,
                .ticket = {board, &board->permits.at(answer.permit), answer.key, answer.file},
                .max_file_size = answer.max_file_size,
                .reads = (flags & O_ACCMODE) != O_WRONLY,
                .writes = purpose == Purpose::write,
                .is_new = true,
                .direct = (flags & O_DIRECT) != 0};
  return &attachment;
}

Attachment* attached(int fd, Purpose purpose) {
  if (thread.tables == nullptr) return nullptr;
  Attachment& attachment = thread.tables->attachments.at(entry_of(fd));
  const bool serves = attachment.fd == fd && attachment.closes == closes.at(entry_of(fd)) &&
                      (purpose == Purpose::write ? attachment.writes : attachment.reads) &&
                      attachment.ticket.holds();
  return serves ? &attachment : nullptr;
}

bool may_try(int fd, Size size, Purpose purpose) {
  const Entry entry;
  if (entry.is_nested() || size == Size{} || size > kMaxOffset - Offset{}) return false;
  Credit& credit = thread.credits.at(entry_of(fd));
  credit.earn(size);
  return attached(fd, purpose) != nullptr || (credit.spend() && attach(fd, purpose) != nullptr);
}

bool may_ask(Attachment& attachment) {
  return std::exchange(attachment.is_new, false) ||
         thread.credits.at(entry_of(attachment.fd)).spend();
}

bool write_record(Attachment& attachment, Offset offset, Bytes data) {
  MappedStage& stage = *attachment.stage;
  const auto append_to_lane = [&] {
    Mapping* lane = stage.find(stage.lane);
    return lane != nullptr && append(*lane, stage.lane.id, attachment.ticket, offset, data);
  };
  if (append_to_lane()) return true;
  Lane question{size_of(data), stage.lane};
  if (!attachment.ticket.holds() || !may_ask(attachment) ||
      ::ioctl(attachment.fd, kLane, &question) != 0) {
    return false;
  }
  stage.lane = question.segment;
  return append_to_lane();
}

// Null unless the node says where the byte at `offset` is.
const Locate* find_view(Attachment& attachment, Offset offset) {
  Locate& view = thread.tables->views.at(entry_of(attachment.fd));
  if (attachment.has_view && attachment.ticket.permit->view == view.view &&
      offset >= view.range.begin && offset < view.range.end) {
    return &view;
  }
  if (!may_ask(attachment)) return nullptr;
  view.range.begin = offset;
  attachment.has_view = ::ioctl(attachment.fd, kLocate, &view) == 0;
  return attachment.has_view ? &view : nullptr;
}

const Locate::Piece* find_piece(const Locate& view, Offset offset) {
  const std::span pieces(view.pieces.data(), std::min<size_t>(view.count, view.pieces.size()));
  const auto piece = std::ranges::upper_bound(pieces, offset, {},
                                              [](const auto& known) { return known.range.end; });
  return piece != pieces.end() && piece->range.begin <= offset ? &*piece : nullptr;
}

// The segment may be freed and reused at any time, so it is the check afterwards that counts.
bool copy_from(MappedStage& stage, SegmentName name, Size position, MutableBytes buffer) {
  Mapping* segment = stage.find(name);
  if (segment == nullptr || position + size_of(buffer) > size_of(segment->memory())) return false;
  if (size_of(buffer) >= 64_KiB) segment->touch(position, position + size_of(buffer));
  std::memcpy(buffer.data(), &segment->memory()[position.bytes], buffer.size());
  std::atomic_thread_fence(std::memory_order_acquire);
  return records::current_id(segment->memory()) == name.id;
}

bool read_ahead(const Attachment& attachment, const Locate& view, Range range, char* target) {
  if (attachment.direct) return false;
  ReadAhead& ahead = thread.tables->read_aheads.at(entry_of(attachment.fd) % kMostReadAhead);
  const auto bytes = ahead.find(attachment.fd, {attachment.ticket.permit, view.view}, range);
  if (!bytes || target == nullptr) return bytes.has_value();
  std::memcpy(target, bytes->data(), bytes->size());
  ahead.consume(range);
  return true;
}

// Returns how much of the start of the range is at hand. Copies that, unless `target` is null.
Size walk(int fd, Range range, char* target) {
  const Entry entry;
  Attachment* attachment = attached(fd, Purpose::read);
  Offset at = range.begin;
  while (attachment != nullptr && at < range.end) {
    const Locate* view = find_view(*attachment, at);
    if (view == nullptr) break;
    char* const into = target != nullptr ? target + (at - range.begin).bytes : nullptr;
    if (view->unchanged != 0) {
      if (read_ahead(*attachment, *view, {at, range.end}, into)) at = range.end;
      break;
    }
    const Locate::Piece* piece = find_piece(*view, at);
    if (piece == nullptr) break;
    const Range part = piece->range.clip({at, range.end});
    if (into != nullptr &&
        !copy_from(*attachment->stage, piece->segment, piece->position + (at - piece->range.begin),
                   {into, part.length().bytes})) {
      break;
    }
    at = part.end;
  }
  return at - range.begin;
}

}  // namespace

bool may_write(int fd, Size size) { return may_try(fd, size, Purpose::write); }
bool may_read(int fd, Size size) { return may_try(fd, size, Purpose::read); }

Size write(int fd, Offset offset, Bytes data) {
  const Entry entry;
  Attachment* attachment = attached(fd, Purpose::write);
  if (attachment == nullptr || offset > attachment->max_file_size ||
      size_of(data) > attachment->max_file_size - offset) {
    return {};
  }
  Size done;
  while (done < size_of(data)) {
    const Size length = std::min(size_of(data) - done, records::kLargestWrite);
    if (!write_record(*attachment, offset + done, data.subspan(done.bytes, length.bytes))) break;
    done += length;
    if (done < size_of(data)) thread.credits.at(entry_of(fd)).earn(length);
  }
  return done;
}

Size read(int fd, Offset offset, MutableBytes buffer) {
  return walk(fd, {offset, offset + size_of(buffer)}, buffer.data());
}

bool has(int fd, Range range) { return walk(fd, range, nullptr) == range.length(); }

bool hold(int fd) {
  Users& entry = users.at(entry_of(fd));
  ++entry.holding;
  if (entry.replacing <= 0 &&
      (attached(fd, Purpose::write) != nullptr || attached(fd, Purpose::read) != nullptr)) {
    return true;
  }
  let_go(fd);
  return false;
}

void let_go(int fd) {
  std::atomic<int32_t>& holding = users.at(entry_of(fd)).holding;
  if (--holding < 0) ++holding;
}

void begin_replacing(int fd) {
  // A holder may have been cancelled, or be the very call that a signal handler has interrupted.
  const Instant given_up = std::chrono::steady_clock::now() + 2s;
  Users& entry = users.at(entry_of(fd));
  ++entry.replacing;
  while (entry.holding > 0 && ::getpid() == process) {
    if (std::chrono::steady_clock::now() > given_up) entry.holding = 0;
    ::sched_yield();
  }
}

void end_replacing(int fd) {
  forget(fd);
  --users.at(entry_of(fd)).replacing;
}

bool is_inside() { return thread.inside; }

void forget(int fd) {
  ++closes.at(entry_of(fd));
  thread.credits.at(entry_of(fd)) = {};
}

void forget_all() {
  for (size_t fd = 0; fd < kDescriptors; ++fd) forget(static_cast<int>(fd));
}

void hand_back(int fd, bool for_mapping) {
  const Entry entry;
  if (!is_on_warren(fd)) return;
  Attach question{for_mapping ? Purpose::map : Purpose::none};
  ::ioctl(fd, kAttach, &question);
  struct stat status {};
  ::fstat(fd, &status);
}

}  // namespace warren::preload

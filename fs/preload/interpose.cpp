// The C library's functions that this library stands in for. Whatever the client does not take goes
// to the real one. A thread may be cancelled in those, so nothing here has a destructor.

#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/uio.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <climits>
#include <cstdarg>
#include <cstdio>

#include "client.h"

namespace warren::preload {
namespace {

static_assert(sizeof(off_t) == sizeof(off64_t), "the names that end in 64 are aliases");

// The definition that comes after this library's.
template <class Function>
class Next {
 public:
  explicit constexpr Next(const char* name) : name_(name) {}
  Function* get() const {
    // Another library's constructor may call before this one's has run.
    if (found_ == nullptr) found_ = reinterpret_cast<Function*>(::dlsym(RTLD_NEXT, name_));
    return found_;
  }
  template <class... Arguments>
  auto operator()(Arguments... arguments) const {
    return get()(arguments...);
  }

 private:
  const char* name_;
  mutable std::atomic<Function*> found_ = nullptr;
};

constinit const Next<ssize_t(int, const void*, size_t)> kWrite("write");
constinit const Next<ssize_t(int, const iovec*, int)> kWritev("writev");
constinit const Next<ssize_t(int, const void*, size_t, off_t)> kPwrite("pwrite");
constinit const Next<ssize_t(int, const iovec*, int, off_t)> kPwritev("pwritev");
constinit const Next<ssize_t(int, const iovec*, int, off_t, int)> kPwritev2("pwritev2");
constinit const Next<ssize_t(int, void*, size_t)> kRead("read");
constinit const Next<ssize_t(int, void*, size_t, off_t)> kPread("pread");
constinit const Next<int(int, int)> kDup2("dup2");
constinit const Next<int(int, int, int)> kDup3("dup3");
constinit const Next<int(int)> kClose("close");
constinit const Next<int(unsigned, unsigned, int)> kCloseRange("close_range");
constinit const Next<void(int)> kClosefrom("closefrom");
constinit const Next<int(FILE*)> kFclose("fclose");
constinit const Next<int(int, int, ...)> kFcntl("fcntl");
constinit const Next<void*(void*, size_t, int, int, int, off_t)> kMmap("mmap");
constinit const Next<ssize_t(int, off_t*, int, off_t*, size_t, unsigned)> kCopy("copy_file_range");
constinit const Next<ssize_t(int, off_t*, int, off_t*, size_t, unsigned)> kSplice("splice");
constinit const Next<ssize_t(int, int, off_t*, size_t)> kSendfile("sendfile");

// A signal handler must not be the first to look for one.
[[gnu::constructor]] void find_all() {
  [](const auto&... next) { (next.get(), ...); }(kWrite, kWritev, kPwrite, kPwritev, kRead, kPread,
                                                 kClose, kDup2, kDup3, kFcntl, kMmap);
}

Offset offset_of(off_t offset) { return {static_cast<uint64_t>(offset)}; }

// Zero for what the kernel should judge.
Size total_size(const iovec* parts, int count) {
  Size total;
  for (const iovec& part : std::span(parts, count > 0 && count <= IOV_MAX ? count : 0)) {
    if (part.iov_base == nullptr || part.iov_len > INT_MAX) return {};
    total += Size{part.iov_len};
  }
  return total;
}

// `take` does what it can of each part, and `pass` the rest.
template <class Take, class Pass>
ssize_t transfer(int fd, std::span<const iovec> parts, off_t offset, Take take, const Pass& pass) {
  ssize_t done = 0;
  for (const iovec& part : parts) {
    const MutableBytes bytes(static_cast<char*>(part.iov_base), part.iov_len);
    const MutableBytes rest = bytes.subspan(take(fd, offset_of(offset + done), bytes).bytes);
    done += std::ssize(bytes) - std::ssize(rest);
    const ssize_t passed = rest.empty() ? 0 : pass(fd, rest.data(), rest.size(), offset + done);
    if (passed < 0) return done > 0 ? done : passed;
    done += passed;
    if (passed < std::ssize(rest)) break;
  }
  return done;
}

// The position stays in the kernel, where dup, fork and exec share it. Moving it takes no request
// to the node, and reserves the range. Nothing if the kernel will not move it so far.
template <class Take, class Pass>
std::optional<ssize_t> transfer_at_position(int fd, std::span<const iovec> parts, Size size,
                                            Take take, const Pass& pass) {
  if (!hold(fd)) return std::nullopt;
  const auto length = static_cast<off_t>(size.bytes);
  const off_t end = ::lseek(fd, length, SEEK_CUR);
  std::optional<ssize_t> done;
  if (end >= 0) done = transfer(fd, parts, end - length, take, pass);
  if (done && *done < length) {
    const int errnum = errno;
    // What another has reserved since must not be handed out again.
    if (::lseek(fd, 0, SEEK_CUR) == end)
      ::lseek(fd, std::max<ssize_t>(*done, 0) - length, SEEK_CUR);
    errno = errnum;
  }
  let_go(fd);
  return done;
}

// With no offset, at the descriptor's position. Nothing if the call is for the kernel.
std::optional<ssize_t> try_write(int fd, const iovec* parts, int count,
                                 std::optional<off_t> offset) {
  const Size size = total_size(parts, count);
  if (offset.value_or(0) < 0 || !may_write(fd, size)) return std::nullopt;
  ::pthread_testcancel();
  const std::span all(parts, count);
  return offset ? transfer(fd, all, *offset, write, kPwrite)
                : transfer_at_position(fd, all, size, write, kPwrite);
}

std::optional<ssize_t> try_write(int fd, const void* data, size_t size,
                                 std::optional<off_t> offset) {
  const iovec part{const_cast<void*>(data), size};
  return try_write(fd, &part, 1, offset);
}

std::optional<ssize_t> try_read(int fd, void* buffer, size_t size, std::optional<off_t> offset) {
  const iovec part{buffer, size};
  if (offset.value_or(0) < 0 || !may_read(fd, total_size(&part, 1))) return std::nullopt;
  ::pthread_testcancel();
  if (offset) return transfer(fd, {&part, 1}, *offset, read, kPread);
  // Reserving past the end of the file would make others who share the position skip bytes.
  const off_t position = ::lseek(fd, 0, SEEK_CUR);
  if (!has(fd, {offset_of(position), offset_of(position) + Size{size}})) return std::nullopt;
  return transfer_at_position(fd, {&part, 1}, Size{size}, read, kPread);
}

template <class Call>
int replace(int fd, Call call) {
  begin_replacing(fd);
  const int result = call();
  end_replacing(fd);
  return result;
}

}  // namespace
}  // namespace warren::preload

namespace preload = warren::preload;

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's names are reserved.
extern "C" {

ssize_t write(int fd, const void* data, size_t size) {
  const auto done = preload::try_write(fd, data, size, {});
  return done ? *done : preload::kWrite(fd, data, size);
}

ssize_t writev(int fd, const iovec* parts, int count) {
  const auto done = preload::try_write(fd, parts, count, {});
  return done ? *done : preload::kWritev(fd, parts, count);
}

ssize_t pwrite(int fd, const void* data, size_t size, off_t offset) {
  const auto done = preload::try_write(fd, data, size, offset);
  return done ? *done : preload::kPwrite(fd, data, size, offset);
}

ssize_t pwritev(int fd, const iovec* parts, int count, off_t offset) {
  const auto done = preload::try_write(fd, parts, count, offset);
  return done ? *done : preload::kPwritev(fd, parts, count, offset);
}

ssize_t pwritev2(int fd, const iovec* parts, int count, off_t offset, int flags) {
  const auto done = flags != 0     ? std::nullopt
                    : offset == -1 ? preload::try_write(fd, parts, count, {})
                                   : preload::try_write(fd, parts, count, offset);
  return done ? *done : preload::kPwritev2(fd, parts, count, offset, flags);
}

ssize_t read(int fd, void* buffer, size_t size) {
  const auto done = preload::try_read(fd, buffer, size, {});
  return done ? *done : preload::kRead(fd, buffer, size);
}

ssize_t pread(int fd, void* buffer, size_t size, off_t offset) {
  const auto done = preload::try_read(fd, buffer, size, offset);
  return done ? *done : preload::kPread(fd, buffer, size, offset);
}

// The node hears of every close, and takes the permit back. But the number is free before that,
// and another thread may open something else under it.
int close(int fd) {
  preload::forget(fd);
  return preload::kClose(fd);
}

int fclose(FILE* stream) {
  const int errnum = errno;  // A stream in memory has no descriptor.
  preload::forget(::fileno(stream));
  errno = errnum;
  return preload::kFclose(stream);
}

int close_range(unsigned first, unsigned last, int flags) noexcept {
  preload::forget_all();
  return preload::kCloseRange(first, last, flags);
}

void closefrom(int first) noexcept {
  preload::forget_all();
  preload::kClosefrom(first);
}

int dup2(int from, int to) noexcept {
  return preload::replace(to, [=] { return preload::kDup2(from, to); });
}

int dup3(int from, int to, int flags) noexcept {
  return preload::replace(to, [=] { return preload::kDup3(from, to, flags); });
}

int fcntl(int fd, int command, ...) {
  va_list rest;
  va_start(rest, command);
  // As in libc, whatever the argument is passes for a pointer.
  void* argument = va_arg(rest, void*);
  va_end(rest);
  const int result = preload::kFcntl(fd, command, argument);
  // It may have turned on O_APPEND, for every process that shares the description.
  if (command == F_SETFL) preload::hand_back(fd, false);
  return result;
}

// These go by the size that the kernel knows, without asking the node.
void* mmap(void* address, size_t size, int protection, int flags, int fd, off_t offset) noexcept {
  if ((flags & MAP_ANONYMOUS) == 0 && !preload::is_inside()) preload::hand_back(fd, true);
  return preload::kMmap(address, size, protection, flags, fd, offset);
}

ssize_t copy_file_range(int from, off_t* at, int to, off_t* to_at, size_t size, unsigned flags) {
  preload::hand_back(from, false);
  return preload::kCopy(from, at, to, to_at, size, flags);
}

ssize_t splice(int from, off_t* at, int to, off_t* to_at, size_t size, unsigned flags) {
  preload::hand_back(from, false);
  return preload::kSplice(from, at, to, to_at, size, flags);
}

ssize_t sendfile(int to, int from, off_t* at, size_t size) noexcept {
  preload::hand_back(from, false);
  return preload::kSendfile(to, from, at, size);
}

[[gnu::alias("pwrite")]] ssize_t pwrite64(int, const void*, size_t, off_t);
[[gnu::alias("pwritev")]] ssize_t pwritev64(int, const iovec*, int, off_t);
[[gnu::alias("pwritev2")]] ssize_t pwritev64v2(int, const iovec*, int, off_t, int);
[[gnu::alias("pread")]] ssize_t pread64(int, void*, size_t, off_t);
[[gnu::alias("fcntl")]] int fcntl64(int, int, ...);
[[gnu::alias("mmap")]] void* mmap64(void*, size_t, int, int, int, off_t) noexcept;
[[gnu::alias("sendfile")]] ssize_t sendfile64(int, int, off_t*, size_t) noexcept;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

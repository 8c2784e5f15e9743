#include "warren/posix.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <pwd.h>
#include <sys/file.h>
#include <sys/random.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include <array>
#include <climits>

#include "warren/text.h"

namespace warren {
namespace {
constexpr int64_t kBillion = 1'000'000'000;
}

Fd::~Fd() {
  if (fd_ >= 0) ::close(fd_);
}

Fd open_file(const Path& path, int flags, mode_t mode) {
  Fd file(::open(path.c_str(), flags | O_CLOEXEC, mode));
  if (const int error = errno; !file) {
    throw Failure(system_error(error, "cannot open " + quote(path.native())));
  }
  return file;
}

std::string read_file(const Path& path) {
  const Fd file = open_file(path, O_RDONLY);
  const std::string context = "cannot read " + quote(path.native());
  std::string contents;
  std::array<char, 65536> block{};
  while (const ssize_t got = check(::read(file.get(), block.data(), block.size()), context)) {
    contents.append(block.data(), got);
  }
  return contents;
}

void write_at(const Fd& file, Offset offset, Bytes data, std::string_view context) {
  while (!data.empty()) {
    const auto put = static_cast<size_t>(check(
        ::pwrite(file.get(), data.data(), data.size(), static_cast<off_t>(offset.bytes)), context));
    data = data.subspan(put);
    offset = offset + Size{put};
  }
}

void copy_data(const Fd& from, const Fd& to, Offset until, std::string_view context) {
  const off_t end =
      std::min(check(::lseek(from.get(), 0, SEEK_END), context), static_cast<off_t>(until.bytes));
  check(::ftruncate(to.get(), end), context);
  for (off_t at = 0; at < end;) {
    at = ::lseek(from.get(), at, SEEK_DATA);
    if (at < 0 && errno == ENXIO) return;
    const off_t hole =
        std::min(end, check(::lseek(from.get(), check(at, context), SEEK_HOLE), context));
    check(::lseek(to.get(), at, SEEK_SET), context);
    while (at < hole) {
      if (check(::sendfile(to.get(), from.get(), &at, hole - at), context) == 0) return;
    }
  }
}

void replace_file(const Path& path, Bytes data, mode_t mode) {
  const Path draft = path.native() + ".new";
  const std::string context = "cannot write " + quote(path.native());
  {
    const Fd file = open_file(draft, O_WRONLY | O_CREAT | O_TRUNC);
    if (mode != 0600) check(::fchmod(file.get(), mode), context);
    write_at(file, {}, data, context);
    check(::fdatasync(file.get()), context);
  }
  check(::rename(draft.c_str(), path.c_str()), context);
  check(::fsync(open_file(path.parent_path(), O_RDONLY | O_DIRECTORY).get()), context);
}

void make_private_directory(const Path& path) {
  const std::string context = "cannot create " + quote(path.native());
  if (::mkdir(path.c_str(), 0700) != 0 && errno != EEXIST) check(-1, context);
  struct stat status {};
  check(::lstat(path.c_str(), &status), context);
  if (!S_ISDIR(status.st_mode) || status.st_uid != ::geteuid()) {
    fail(EACCES, quote(path.native()) +
                     " is not a directory of this user's; remove it or choose another place");
  }
  if ((status.st_mode & 077) != 0) check(::chmod(path.c_str(), 0700), context);
}

void remove_empty_directories(Path path, const Path& last) {
  while (::rmdir(path.c_str()) == 0 && path != last) path = path.parent_path();
}

Fd try_lock(const Path& path) {
  Fd file = open_file(path, O_RDWR | O_CREAT);
  if (::flock(file.get(), LOCK_EX | LOCK_NB) == 0) return file;
  if (errno != EWOULDBLOCK) check(-1, "cannot lock " + quote(path.native()));
  return {};
}

sigset_t block_signals(std::initializer_list<int> signals) {
  sigset_t set;
  sigemptyset(&set);
  for (const int signal : signals) {
    struct sigaction action {};
    ::sigaction(signal, nullptr, &action);
    if (action.sa_handler != SIG_IGN) sigaddset(&set, signal);
  }
  ::pthread_sigmask(SIG_BLOCK, &set, nullptr);
  return set;
}

Size page_size() {
  static const Size size{static_cast<uint64_t>(::sysconf(_SC_PAGESIZE))};
  return size;
}

std::string host_name() {
  std::array<char, HOST_NAME_MAX + 1> name{};
  check(::gethostname(name.data(), name.size() - 1), "gethostname");
  return name.data();
}

std::string user_name() {
  passwd entry{};
  passwd* found = nullptr;
  std::array<char, 16384> strings{};
  ::getpwuid_r(::geteuid(), &entry, strings.data(), strings.size(), &found);
  return found != nullptr ? found->pw_name : std::to_string(::geteuid());
}

uint64_t random_number() {
  uint64_t number = 0;
  check(::getrandom(&number, sizeof number, 0), "getrandom");
  return number;
}

std::string boot_id() { return read_file("/proc/sys/kernel/random/boot_id"); }

std::string clock_domain() {
  std::error_code no_time_namespaces;
  return boot_id() +
         std::filesystem::read_symlink("/proc/self/ns/time", no_time_namespaces).native();
}

int64_t to_nanoseconds(timespec time) {
  constexpr int64_t kMaxSeconds = INT64_MAX / kBillion - 1;
  return std::clamp<int64_t>(time.tv_sec, -kMaxSeconds, kMaxSeconds) * kBillion + time.tv_nsec;
}

timespec to_timespec(int64_t nanoseconds) {
  const int64_t fraction = (nanoseconds % kBillion + kBillion) % kBillion;
  return {nanoseconds / kBillion - (nanoseconds % kBillion < 0 ? 1 : 0), fraction};
}

}  // namespace warren

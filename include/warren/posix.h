#pragma once

#include <sys/stat.h>

#include <csignal>
#include <filesystem>
#include <string>
#include <utility>

#include "warren/result.h"
#include "warren/units.h"

namespace warren {

using Path = std::filesystem::path;

// Owns a file descriptor.
class Fd {
 public:
  Fd() = default;
  explicit Fd(int fd) : fd_(fd) {}
  Fd(Fd&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Fd& operator=(Fd other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Fd();

  int get() const { return fd_; }
  explicit operator bool() const { return fd_ >= 0; }
  // Reaches the file even if it was renamed, or something is mounted over it.
  Path path() const { return "/proc/self/fd/" + std::to_string(fd_); }

 private:
  int fd_ = -1;
};

// These throw Failure, naming the path where they know it.
Fd open_file(const Path& path, int flags, mode_t mode = 0600);
std::string read_file(const Path& path);
void write_at(const Fd& file, Offset offset, Bytes data, std::string_view context);
// Copies a file's first bytes, up to `until`, into an empty one. Holes stay holes.
void copy_data(const Fd& from, const Fd& to, Offset until, std::string_view context);
// Replaces `path` in one step, durably.
void replace_file(const Path& path, Bytes data, mode_t mode = 0600);
// Creates `path` if need be, and refuses it unless it is this user's and closed to all others.
void make_private_directory(const Path& path);
// Removes `path` and then each parent up to and including `last`, as long as they are empty.
void remove_empty_directories(Path path, const Path& last);
// Takes the lock that says "in use", or returns nothing if another process holds it.
Fd try_lock(const Path& path);

// Blocks the signals, so that they can be waited for, and returns them. It leaves out those that
// are ignored, as under nohup: once blocked, they would be delivered all the same.
sigset_t block_signals(std::initializer_list<int> signals);

Size page_size();
std::string host_name();
std::string user_name();
uint64_t random_number();

std::string boot_id();
// Equal in two processes exactly if they read the same monotonic clock.
std::string clock_domain();

int64_t to_nanoseconds(timespec time);
timespec to_timespec(int64_t nanoseconds);

}  // namespace warren

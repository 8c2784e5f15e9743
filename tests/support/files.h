// File operations for tests. Failures throw std::system_error, which fails the test.
#pragma once

#include <fcntl.h>
#include <sys/stat.h>

#include <cerrno>
#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <system_error>
#include <vector>

namespace warren::testing {

namespace fs = std::filesystem;
using Path = fs::path;
using Names = std::vector<std::string>;

inline constexpr off_t kKiB = 1024;
inline constexpr off_t kMiB = 1024 * kKiB;
inline constexpr off_t kPage = 4 * kKiB;

// Passes on the result of a system call, or throws its errno.
template <typename Integer>
Integer checked(Integer result, std::string_view what) {
  if (result < 0) throw std::system_error(errno, std::generic_category(), std::string(what));
  return result;
}

// The errno of the system call that returned `result`, or 0.
inline int error_of(int64_t result) { return result < 0 ? errno : 0; }

// The errno of opening `path`, or 0.
int open_error(const Path& path, int flags);

class File {
 public:
  File(Path path, int flags, mode_t mode = 0666);
  File(File&& other) noexcept;
  File& operator=(File&&) = delete;
  ~File();

  static File create(const Path& path) { return {path, O_RDWR | O_CREAT | O_TRUNC}; }

  [[nodiscard]] int fd() const { return fd_; }
  [[nodiscard]] struct stat status() const;
  // Returns fewer than `size` bytes only at the end of the file.
  [[nodiscard]] std::string read_at(off_t offset, off_t size) const;
  [[nodiscard]] std::string read_all() const;
  // Copies only what SEEK_DATA and SEEK_HOLE call data, as `cp --sparse` does.
  [[nodiscard]] std::string read_skipping_holes() const;

  // A short write is an error: many programs never look for one.
  void write(std::string_view bytes) const;
  void write_at(off_t offset, std::string_view bytes) const;
  void truncate(off_t size) const;
  void sync() const;
  void close();

 private:
  Path path_;
  int fd_;
};

// A mapping of the first `size` bytes of a file.
class Mapping {
 public:
  Mapping(const File& file, off_t size, int protection, int flags);
  Mapping(const Mapping&) = delete;
  Mapping& operator=(const Mapping&) = delete;
  ~Mapping();

  static Mapping shared(const File& file, off_t size);

  [[nodiscard]] std::string_view bytes() const { return {data_, size_}; }
  void store(off_t offset, std::string_view bytes) const;
  void sync() const;

 private:
  char* data_;
  size_t size_;
};

// Reproducible bytes, none of them zero, so that a lost write never looks like a hole.
std::string pattern(uint64_t seed, off_t size);
inline std::string zeros(off_t size) {
  std::string bytes(size, '\0');
  return bytes;
}

void write_file(const Path& path, std::string_view bytes);
void append_file(const Path& path, std::string_view bytes);
// Writes into an existing file.
void patch_file(const Path& path, off_t offset, std::string_view bytes);
std::string read_file(const Path& path);
std::optional<std::string> read_if_present(const Path& path);

// These do not follow a final symbolic link.
struct stat status_of(const Path& path);
bool present(const Path& path);
mode_t permissions_of(const Path& path);
void set_mtime(const Path& path, timespec time);
std::map<std::string, std::string> xattrs_of(const Path& path);

// Sorted, without the dots.
Names list(const Path& directory);

// `text` is in the form that setfacl takes, such as "u::rw,g::r,o::-".
void set_acl(const Path& path, const std::string& text);
void set_default_acl(const Path& directory, const std::string& text);

// Bytes allocated to the files under `directory`, which may be changing meanwhile.
off_t disk_use(const Path& directory);

}  // namespace warren::testing

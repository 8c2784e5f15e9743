#include "support/files.h"

#include <fts.h>
#include <sys/acl.h>
#include <sys/mman.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <memory>
#include <random>
#include <utility>

namespace warren::testing {
namespace {

void expect_whole_write(ssize_t written, std::string_view bytes, const Path& path) {
  if (checked(written, "write " + path.string()) != std::ssize(bytes)) {
    throw std::runtime_error("short write to " + path.string());
  }
}

void apply_acl(const Path& path, acl_type_t type, const std::string& text) {
  const std::unique_ptr<std::remove_pointer_t<acl_t>, int (*)(void*)> acl(
      acl_from_text(text.c_str()), acl_free);
  checked(acl_set_file(path.c_str(), type, acl.get()), "set ACL of " + path.string());
}

}  // namespace

int open_error(const Path& path, int flags) {
  const int fd = open(path.c_str(), flags | O_CLOEXEC, 0666);
  return error_of(fd < 0 ? fd : close(fd));
}

File::File(Path path, int flags, mode_t mode)
    : path_(std::move(path)), fd_(open(path_.c_str(), flags | O_CLOEXEC, mode)) {
  checked(fd_, "open " + path_.string());
}

File::File(File&& other) noexcept
    : path_(std::move(other.path_)), fd_(std::exchange(other.fd_, -1)) {}

File::~File() {
  if (fd_ >= 0) ::close(fd_);
}

struct stat File::status() const {
  struct stat status {};
  checked(fstat(fd_, &status), "fstat " + path_.string());
  return status;
}

std::string File::read_at(off_t offset, off_t size) const {
  std::string bytes = zeros(size);
  off_t done = 0;
  while (done < size) {
    const ssize_t got = pread(fd_, &bytes[done], size - done, offset + done);
    if (checked(got, "read " + path_.string()) == 0) break;
    done += got;
  }
  bytes.resize(done);
  return bytes;
}

// Reads to the end instead of trusting the size, so that tests check the two independently.
std::string File::read_all() const {
  std::string bytes;
  for (off_t step = 16 * kKiB;; step = std::min(4 * step, kMiB)) {
    const std::string piece = read_at(std::ssize(bytes), step);
    bytes += piece;
    if (std::ssize(piece) < step) return bytes;
  }
}

std::string File::read_skipping_holes() const {
  std::string bytes = zeros(status().st_size);
  for (off_t hole = 0;;) {
    const off_t data = lseek(fd_, hole, SEEK_DATA);
    if (error_of(data) == ENXIO) return bytes;
    hole = checked(lseek(fd_, checked(data, "SEEK_DATA"), SEEK_HOLE), "SEEK_HOLE");
    if (hole <= data) throw std::runtime_error("SEEK_HOLE found a hole where SEEK_DATA found data");
    bytes.replace(data, hole - data, read_at(data, hole - data));
  }
}

void File::write(std::string_view bytes) const {
  expect_whole_write(::write(fd_, bytes.data(), bytes.size()), bytes, path_);
}

void File::write_at(off_t offset, std::string_view bytes) const {
  expect_whole_write(pwrite(fd_, bytes.data(), bytes.size(), offset), bytes, path_);
}

void File::truncate(off_t size) const {
  checked(ftruncate(fd_, size), "truncate " + path_.string());
}

void File::sync() const { checked(fsync(fd_), "fsync " + path_.string()); }

void File::close() { checked(::close(std::exchange(fd_, -1)), "close " + path_.string()); }

Mapping::Mapping(const File& file, off_t size, int protection, int flags)
    : data_(static_cast<char*>(mmap(nullptr, size, protection, flags, file.fd(), 0))), size_(size) {
  checked(data_ == MAP_FAILED ? -1 : 0, "mmap");
}

Mapping::~Mapping() { munmap(data_, size_); }

Mapping Mapping::shared(const File& file, off_t size) {
  return {file, size, PROT_READ | PROT_WRITE, MAP_SHARED};
}

void Mapping::store(off_t offset, std::string_view bytes) const {
  std::ranges::copy(bytes, data_ + offset);
}

void Mapping::sync() const { checked(msync(data_, size_, MS_SYNC), "msync"); }

std::string pattern(uint64_t seed, off_t size) {
  constexpr uint64_t kLowBitOfEachByte = 0x0101010101010101;
  constexpr off_t kWord = sizeof(uint64_t);
  std::mt19937_64 random(seed);
  std::string bytes = zeros(size + kWord);
  for (off_t offset = 0; offset < size; offset += kWord) {
    const uint64_t word = random() | kLowBitOfEachByte;
    std::memcpy(&bytes[offset], &word, kWord);
  }
  bytes.resize(size);
  return bytes;
}

void write_file(const Path& path, std::string_view bytes) {
  File file(path, O_WRONLY | O_CREAT | O_TRUNC);
  file.write(bytes);
  file.close();
}

void append_file(const Path& path, std::string_view bytes) {
  File file(path, O_WRONLY | O_CREAT | O_APPEND);
  file.write(bytes);
  file.close();
}

void patch_file(const Path& path, off_t offset, std::string_view bytes) {
  File file(path, O_WRONLY);
  file.write_at(offset, bytes);
  file.close();
}

std::string read_file(const Path& path) { return File(path, O_RDONLY).read_all(); }

std::optional<std::string> read_if_present(const Path& path) {
  try {
    return read_file(path);
  } catch (const std::system_error& error) {
    // ESRCH: the process behind a file in /proc has gone.
    if (error.code().value() != ENOENT && error.code().value() != ESRCH) throw;
    return std::nullopt;
  }
}

struct stat status_of(const Path& path) {
  struct stat status {};
  checked(lstat(path.c_str(), &status), "lstat " + path.string());
  return status;
}

bool present(const Path& path) { return fs::exists(fs::symlink_status(path)); }

mode_t permissions_of(const Path& path) { return status_of(path).st_mode & ALLPERMS; }

void set_mtime(const Path& path, timespec time) {
  const std::array times = {timespec{0, UTIME_OMIT}, time};
  checked(utimensat(AT_FDCWD, path.c_str(), times.data(), AT_SYMLINK_NOFOLLOW),
          "utimensat " + path.string());
}

std::map<std::string, std::string> xattrs_of(const Path& path) {
  // Asks for the size first, as most programs do.
  const auto fetch = [&](const auto& call) {
    std::string bytes = zeros(checked(call(nullptr, 0), "size xattrs of " + path.string()));
    bytes.resize(checked(call(bytes.data(), bytes.size()), "read xattrs of " + path.string()));
    return bytes;
  };
  std::map<std::string, std::string> xattrs;
  if (error_of(llistxattr(path.c_str(), nullptr, 0)) == EOPNOTSUPP) return xattrs;
  const std::string names =
      fetch([&](char* to, size_t size) { return llistxattr(path.c_str(), to, size); });
  for (size_t at = 0; at < names.size(); at = names.find('\0', at) + 1) {
    const char* name = &names[at];
    // The NFS 4 client makes this one up from the mode.
    if (std::string_view(name) == "system.nfs4_acl") continue;
    xattrs[name] =
        fetch([&](char* to, size_t size) { return lgetxattr(path.c_str(), name, to, size); });
  }
  return xattrs;
}

Names list(const Path& directory) {
  Names names;
  for (const auto& entry : fs::directory_iterator(directory)) {
    names.push_back(entry.path().filename());
  }
  std::ranges::sort(names);
  return names;
}

void set_acl(const Path& path, const std::string& text) { apply_acl(path, ACL_TYPE_ACCESS, text); }

void set_default_acl(const Path& directory, const std::string& text) {
  apply_acl(directory, ACL_TYPE_DEFAULT, text);
}

off_t disk_use(const Path& directory) {
  std::string root = directory;
  const std::array<char*, 2> roots = {root.data(), nullptr};
  const std::unique_ptr<FTS, int (*)(FTS*)> walk(
      fts_open(roots.data(), FTS_PHYSICAL | FTS_NOCHDIR, nullptr), fts_close);
  off_t bytes = 0;
  while (const FTSENT* entry = fts_read(walk.get())) {
    if (entry->fts_info == FTS_F) bytes += entry->fts_statp->st_blocks * S_BLKSIZE;
  }
  return bytes;
}

}  // namespace warren::testing
